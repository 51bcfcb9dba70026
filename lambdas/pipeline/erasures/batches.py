"""What an erasure does to batches: it removes a document's rows and rewrites the reports, or removes a whole batch."""

import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from lambdas.model.batch import Batch, Progress
from lambdas.model.erasure import Erasure
from lambdas.model.objects import password_key
from lambdas.pipeline.batches.ownership import report_was_replaced
from lambdas.pipeline.batches.reporting import report_some
from lambdas.pipeline.common.threads import in_threads
from lambdas.services import Services
from lambdas.stores.files import DOWNLOAD_SECONDS
from pagefleet.cloud.names import REPORTS, TIMEOUT_SECONDS
from pagefleet.exports.report import REPORT_FILES

_ROWS_AT_ONCE = 1000


def remove_named_rows(services: Services, erasure: Erasure, stop_at: float) -> None:
    """A row may have no job: its file was skipped, or its job was deleted earlier."""

    def remove(batch: Batch) -> bool:
        if batch.mode == "estimate":
            return _remove_from_estimate(services, erasure, batch.id)
        return all(
            remove_row(services, erasure, batch.id, name, None)
            for name in spellings
            if services.batches.entry(batch, name)
        )

    name = erasure.name or ""
    spellings = {name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)}
    if not name or _for_each_batch(services, erasure, remove, stop_at):
        erasure.enter("reports")


def remove_row(services: Services, erasure: Erasure, batch_id: str, name: str, job_id: str | None) -> bool:
    """Removes the row of that erased job, or of any job that is gone. False if it must be tried again later."""
    with _locked(services, batch_id) as (batch, progress):
        if batch is None or batch.deleted_at:
            return True
        if progress.report:  # It is half written, perhaps with this row, and its multipart uploads must be completed.
            if batch.finished:
                _continue_report(services, batch, progress)
            return False
        if job_id in progress.active:  # Otherwise the batch's next step would give it a row.
            progress.active.remove(job_id)
            services.batches.save_progress(batch, progress)
        entry = services.batches.entry(batch, name)
        if entry is None or job_id not in (None, entry.record.job_id):
            return True
        if (job := services.jobs.get(entry.record.job_id or "")) and not job.deleted_at:
            return True  # The file has been read again since the erasure was requested.
        if not report_was_replaced(services, batch, progress):
            progress.is_over = False
            services.batches.save_progress(batch, progress)
            _delete_report(services, batch)
        _delete_working_files(services, batch)
        services.batches.forget_entry(batch, name)
        erasure.rows += 1
        return True


def rewrite_reports(services: Services, erasure: Erasure, stop_at: float) -> None:
    """A batch that is still running writes its report when it ends."""

    def rewrite(seen: Batch) -> bool:
        if not seen.finished or services.batches.progress(seen).is_over:
            return True
        with _locked(services, seen.id) as (batch, progress):
            while batch and batch.finished and not progress.is_over:
                _continue_report(services, batch, progress)
                if time.monotonic() > stop_at:
                    return progress.is_over
        return True

    if _for_each_batch(services, erasure, rewrite, stop_at):
        erasure.enter("uploads")


def remove_ledger(services: Services, erasure: Erasure, stop_at: float) -> None:
    batch = services.batches.get(erasure.batch_id or "")
    # A dry run only reads the ledger of the batch that it estimates.
    while batch and batch.mode != "estimate" and (entries := services.batches.entries(batch, None, _ROWS_AT_ONCE)):
        in_threads(partial(services.batches.forget_entry, batch), [entry.record.name for entry in entries])
        erasure.rows += len(entries)
        if time.monotonic() > stop_at:
            return
    erasure.enter("reports")


def remove_batch(services: Services, erasure: Erasure, _stop_at: float) -> None:
    with _locked(services, erasure.batch_id or "") as (batch, progress):
        # After a crash here, the batch may have been started anew.
        if batch and batch.deleted_at:
            while progress.report:  # No other call ends its multipart uploads.
                _continue_report(services, batch, progress)
            if batch.mode != "estimate" and not report_was_replaced(services, batch, progress):
                _delete_report(services, batch)
            _delete_working_files(services, batch)
            services.files.delete_work(password_key(batch.id))
            # No other key may write there while a URL that this key was given still works.
            services.out_claims.release(batch, batch.deleted_at + DOWNLOAD_SECONDS + TIMEOUT_SECONDS["api"])
            services.batches.forget(batch)
    erasure.enter("done")


def _for_each_batch(services: Services, erasure: Erasure, act: Callable[[Batch], bool], stop_at: float) -> bool:
    """Resumes at the erasure's cursor. Returns whether every batch is dealt with."""
    for listed in services.batches.listed(erasure.owner, erasure.cursor):
        if (batch := services.batches.get(listed.id)) and not act(batch):
            return False
        erasure.cursor = listed.position
        if time.monotonic() > stop_at:
            return False
    return True


def _remove_from_estimate(services: Services, erasure: Erasure, batch_id: str) -> bool:
    """A dry run names the files that it sampled or would refuse. One that is running ends within minutes."""
    with _locked(services, batch_id) as (batch, progress):
        if batch is None or not batch.finished:
            return batch is None or batch.wanted == "paused"
        before = progress.model_copy(deep=True)
        progress.sample = [one for one in progress.sample if not erasure.is_of(batch.name_of(one.key))]
        progress.refused_files = [one for one in progress.refused_files if not erasure.is_of(one.name)]
        if estimate := progress.estimate:
            estimate.refused_files = [one for one in estimate.refused_files if not erasure.is_of(one.name)]
        if progress != before:
            services.batches.save_progress(batch, progress)
        return True


@contextmanager
def _locked(services: Services, batch_id: str) -> Iterator[tuple[Batch | None, Progress]]:
    """Under the lease of the batch's own steps, which write the same items and files."""
    with services.leases.hold(f"batch#{batch_id}", TIMEOUT_SECONDS["assemble"]):
        batch = services.batches.get(batch_id)
        yield batch, services.batches.progress(batch) if batch else Progress()


def _continue_report(services: Services, batch: Batch, progress: Progress) -> None:
    report_some(services, batch, progress)
    progress.note_rate(time.time())
    services.batches.save_progress(batch, progress)


def _delete_report(services: Services, batch: Batch) -> None:
    for name in REPORT_FILES:
        services.files.delete_result(batch.report_key(name))


def _delete_working_files(services: Services, batch: Batch) -> None:
    """The parts that its reports were made from, which name their files too."""
    in_threads(services.files.delete_work, services.files.list_work(f"{REPORTS}{batch.id}/"))
