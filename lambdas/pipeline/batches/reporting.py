"""Writing a batch's report from its ledger, a bounded part in each step."""

import io
from collections import defaultdict

from lambdas.model.batch import Batch, PartialFile, Progress
from lambdas.services import Services
from lambdas.stores.multipart import LEAST_PART_BYTES
from pagefleet.cloud.names import REPORTS
from pagefleet.exports.report import PASSES, REPORT_FILES, Report
from pagefleet.schemas.formats import content_type

_ENTRIES_AT_ONCE, _READS_A_STEP = 1000, 20
_MOST_CHARACTERS_A_STEP = 20_000_000


def report_some(services: Services, batch: Batch, progress: Progress) -> None:
    additions = defaultdict[str, str](str)

    def append(texts: dict[str, str]) -> None:
        for name, text in texts.items():
            additions[name] += text

    if progress.report is None:
        stopped = ", cancelled" if progress.cancelled else ""
        progress.report = Report(title=f"{batch.source}{stopped}")
        append(progress.report.header())
    for _ in range(_READS_A_STEP):
        if progress.report_pass < len(PASSES) and sum(map(len, additions.values())) < _MOST_CHARACTERS_A_STEP:
            entries = services.batches.entries(batch, progress.reported_to, _ENTRIES_AT_ONCE)
            records = [entry.record for entry in entries if entry.run == batch.run]
            append(progress.report.add(PASSES[progress.report_pass], records))
            progress.reported_to = entries[-1].record.name if len(entries) == _ENTRIES_AT_ONCE else None
            progress.report_pass += progress.reported_to is None
    if is_last := progress.report_pass == len(PASSES):
        progress.report.spent_usd = round(batch.spent_usd, 4)
        append(progress.report.footer())
    progress.report_steps += 1
    for name in reversed(REPORT_FILES):  # The JSON comes last, so that its arrival means done.
        _append(services, batch, progress, name, additions[name].encode(), is_last=is_last)
    if is_last:
        progress.is_over, progress.report, progress.partial_files = True, None, {}


def _append(services: Services, batch: Batch, progress: Progress, name: str, more: bytes, *, is_last: bool) -> None:
    files, key, file = services.files, batch.report_key(name), progress.partial_files.setdefault(name, PartialFile())
    if not (more or is_last):
        return
    data = ((files.get_work(file.rest_key, 2 * LEAST_PART_BYTES) or b"") if file.rest_key else b"") + more
    if is_last and file.upload_id is None:
        files.put_result(key, io.BytesIO(data), content_type(name))
    elif is_last or len(data) >= LEAST_PART_BYTES:
        file.upload_id, file.rest_key = file.upload_id or services.multipart.begin(key, content_type(name)), None
        file.parts = services.multipart.add(key, file.upload_id, file.parts, data, is_last=is_last)
    else:
        # A key for each step, so that a step which is run again finds what the one before it left.
        file.rest_key = f"{REPORTS}{batch.id}/{batch.run}/{progress.report_steps}/{name}"
        files.put_work(file.rest_key, data)
