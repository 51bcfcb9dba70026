"""Writing a batch's report from its ledger, a bounded part in each step."""

import io
from collections import defaultdict

from lambdas.model.batch import Batch, PartialFile, Progress, SortedPages
from lambdas.pipeline.batches.report_sorting import PageSorter
from lambdas.services import Services
from lambdas.stores.multipart import LEAST_PART_BYTES
from pagefleet.cloud.names import REPORTS
from pagefleet.errors import DocumentError
from pagefleet.exports.report import REPORT_FILES, Report
from pagefleet.schemas.formats import DEFAULT_FORMATS, content_type

_FILES_PASS, _PAGES_PASS = 0, 1
_ENTRIES_AT_ONCE, _ENTRIES_A_STEP, _CHUNKS_A_STEP = 1000, 20_000, 1000
_MOST_BYTES_A_STEP = 20_000_000


class _Additions:
    """What one step appends to each of the report's files."""

    def __init__(self) -> None:
        self.by_name = defaultdict[str, bytearray](bytearray)
        self.size = 0

    def add(self, texts: dict[str, str]) -> None:
        for name, text in texts.items():
            self.by_name[name] += (data := text.encode())
            self.size += len(data)


def report_some(services: Services, batch: Batch, progress: Progress) -> None:
    additions = _Additions()
    # A report without `sorted_pages` was begun by version 1, in another order and with other columns. It starts again.
    if progress.report is None or progress.sorted_pages is None:
        stopped = ", cancelled" if progress.cancelled else ", a sample" if batch.sample else ""
        progress.report, progress.sorted_pages = Report(title=f"{batch.source}{stopped}"), SortedPages()
        progress.report_pass, progress.reported_to, progress.partial_files = _FILES_PASS, None, {}
        additions.add(progress.report.header())
    sorter = PageSorter(services.files, batch, progress.sorted_pages)
    if progress.report_pass == _FILES_PASS:
        _list_files(services, batch, progress, sorter, additions)
    if progress.report_pass == _PAGES_PASS:
        _list_pages(progress, sorter, additions)
    if is_last := progress.report_pass == _PAGES_PASS and not progress.sorted_pages.chunks:
        progress.report.spent_usd = round(batch.spent_usd, 4)
        progress.report.folder = services.files.result_uri(batch.report_key(""))
        progress.report.formats = batch.options.formats or list(DEFAULT_FORMATS)
        additions.add(progress.report.footer())
    progress.report_steps += 1
    for name in reversed(REPORT_FILES):  # The JSON comes last, so that its arrival means done.
        _append(services, batch, progress, name, bytes(additions.by_name.pop(name, b"")), is_last=is_last)
    if is_last:
        progress.is_over, progress.report, progress.partial_files = True, None, {}


def _list_files(
    services: Services, batch: Batch, progress: Progress, sorter: PageSorter, additions: _Additions
) -> None:
    assert progress.report
    for count, entry in enumerate(services.batches.stream_entries(batch, progress.reported_to, _ENTRIES_AT_ONCE), 1):
        if entry.run == batch.run:
            flagged = entry.record.flagged_pages()
            additions.add(progress.report.add_file(entry.record, flagged))
            sorter.add(flagged)
        if count == _ENTRIES_A_STEP or additions.size + sorter.unsaved_bytes >= _MOST_BYTES_A_STEP:
            progress.reported_to = entry.record.name
            break
    else:
        progress.report_pass, progress.reported_to = _PAGES_PASS, None
    sorter.save()


def _list_pages(progress: Progress, sorter: PageSorter, additions: _Additions) -> None:
    assert progress.report
    assert progress.sorted_pages
    for _ in range(_CHUNKS_A_STEP):
        if not progress.sorted_pages.chunks or additions.size >= _MOST_BYTES_A_STEP:
            return
        try:
            for page in sorter.take_worst():
                additions.add(progress.report.add_page(page))
        except DocumentError as error:
            progress.error = progress.error or error.reason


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
