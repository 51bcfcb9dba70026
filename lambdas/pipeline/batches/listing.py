"""A batch's files, a thousand keys at a time."""

import time
from collections import Counter
from itertools import accumulate

from lambdas.model.batch import Batch, Progress, Sampled
from lambdas.model.ids import derived_id
from lambdas.model.objects import S3Object
from lambdas.pipeline.assemble.publish import check_prefix_fits, job_that_wrote
from lambdas.pipeline.batches.ledger import reusable_entry
from lambdas.pipeline.common.sources import OUR_PREFIXES, may_read
from lambdas.pipeline.common.threads import in_threads
from lambdas.services import Services
from pagefleet.cloud.names import BATCH_REPORT
from pagefleet.documents import check_size
from pagefleet.documents.file_types import is_junk
from pagefleet.errors import DocumentError
from pagefleet.exports.report import REPORT_FILES
from pagefleet.schemas.batches import Refusal
from pagefleet.schemas.formats import RESULT_FILE, SINGLE_FILES, is_in_a_folder
from pagefleet.schemas.reasons import Reason

SAMPLE_SIZE = 200
_COUNTING_CALLS, _COUNTING_SECONDS = 20, 60
_MOST_NAMED_BYTES, _MOST_SAMPLE_BYTES = 60_000, 120_000  # Of a table item's 400 KB.
_LAST_CHARACTER = "\U0010ffff"
_ARCHIVED = Reason(code="archived", message="It is in a Glacier class. Unless it has been restored, it cannot be read.")


def list_some(services: Services, batch: Batch, after_key: str) -> tuple[list[S3Object], str | None]:
    """The files that are not our own outputs, and the key to resume after, if there is more."""
    files, has_more = services.files.list_source(batch.bucket, batch.prefix, after_key)
    ours = (batch.out, *OUR_PREFIXES) if batch.bucket == services.files.documents_bucket else ()
    last = files[-1].key if files else after_key
    following = next((prefix + _LAST_CHARACTER for prefix in ours if last.startswith(prefix)), last)
    are_ours = in_threads(lambda file: file.key.startswith(ours) or _is_a_result(services, file), files)
    theirs = [file for file, is_ours in zip(files, are_ours, strict=True) if not is_ours]
    return theirs, following if has_more else None


def _is_a_result(services: Services, file: S3Object) -> bool:
    """Of another batch, or copied here. A scan may be called document.pdf too, but has no document.json beside it."""
    parts = file.key.split("/")
    if "/".join(parts[-2:]) in [BATCH_REPORT + name for name in REPORT_FILES]:
        return True
    depth = 1 if parts[-1] in SINGLE_FILES else 2 if is_in_a_folder("/".join(parts[-2:])) else 0
    beside = services.files.look_up(file.bucket, "/".join([*parts[:-depth], RESULT_FILE])) if depth else None
    if depth and beside is None:  # While a result is being written, its document.json is absent.
        beside = services.files.look_up(file.bucket, file.key)
    return job_that_wrote(beside) is not None


def why_skipped(services: Services, batch: Batch, file: S3Object) -> Reason | None:
    if is_junk(file.key):
        return Reason(
            code="not_a_document", message="It is a folder marker, or a system file such as .DS_Store or Thumbs.db."
        )
    if not may_read(services, batch.owner, file.bucket, file.key):
        return Reason(code="source_not_allowed", message="This key may not read it. See allowed_sources.")
    return None


def count_some(services: Services, batch: Batch, progress: Progress) -> None:
    stop_at = time.monotonic() + _COUNTING_SECONDS
    for _ in range(0 if progress.is_counted else _COUNTING_CALLS):
        files, following = list_some(services, batch, progress.counted_to)
        progress.files_total += len(files)
        progress.bytes_total += sum(file.size for file in files)
        if batch.mode == "estimate" or batch.sample:
            _sample(services, batch, progress, files)
        progress.counted_to, progress.is_counted = following or "", following is None
        if progress.is_counted or time.monotonic() > stop_at:
            return


def _sample(services: Services, batch: Batch, progress: Progress, files: list[S3Object]) -> None:
    """The keys with the smallest hashes are a fair sample, however the listing is cut into steps."""
    settings = services.config.settings_for(batch.options)
    has_run = batch.run > 1 if batch.sample else services.batches.get(batch.ledger) is not None

    def is_read(file: S3Object) -> bool:
        return has_run and bool(reusable_entry(services, batch, batch.name_of(file.key), file, settings))

    for file, is_unchanged in zip(files, in_threads(is_read, files), strict=True):
        if is_unchanged:
            progress.unchanged += 1
        elif reason := _seen_in_the_listing(services, batch, file):
            progress.refused = dict(Counter(progress.refused) + Counter([reason.code]))
            if not batch.sample:
                name_refusal(progress, batch.name_of(file.key), reason)
        else:
            progress.sample.append(Sampled(key=file.key))
    first = sorted(progress.sample, key=lambda one: derived_id(one.key))[: batch.sample or SAMPLE_SIZE]
    sizes = accumulate(len(one.key.encode()) for one in first)
    progress.sample = first[: sum(size <= _MOST_SAMPLE_BYTES for size in sizes)]


def name_refusal(progress: Progress, name: str, reason: Reason) -> None:
    named = progress.refused_files
    if len(named) < SAMPLE_SIZE and sum(len(one.name.encode()) + 200 for one in named) < _MOST_NAMED_BYTES:
        named.append(Refusal(name=name, reason=reason))


def _seen_in_the_listing(services: Services, batch: Batch, file: S3Object) -> Reason | None:
    if skipped := why_skipped(services, batch, file):
        return skipped
    try:
        check_size(file.size, services.config.limits)
        check_prefix_fits(batch.result_prefix(batch.name_of(file.key)))
    except DocumentError as error:
        return error.reason
    return _ARCHIVED if file.is_archived else None
