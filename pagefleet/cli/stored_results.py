"""`pagefleet export` and `pagefleet redo`: more formats, or better pages, for existing results."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pagefleet.cli.terminal import Terminal
from pagefleet.config import Limits, load_config
from pagefleet.errors import UsageError
from pagefleet.exports.inputs import SourceOpener
from pagefleet.results.merge import merge, merge_run, options_for_redo, pages_to_redo
from pagefleet.results.spool import PageSpool, temporary_spool
from pagefleet.run.finding import find_results
from pagefleet.run.local import open_local
from pagefleet.run.remote import LONGEST_PAGES_OPTION, open_remote
from pagefleet.run.result_folders import locked, open_result, write_result
from pagefleet.run.scans import open_scan, scan_file
from pagefleet.schemas.options import Options
from pagefleet.schemas.page_ranges import format_ranges, select_pages
from pagefleet.schemas.results import DocumentResult


@dataclass(frozen=True)
class Request:
    paths: list[Path]
    options: Options
    source: Path | None
    config: Path | None
    server: str | None = None
    api: str | None = None
    timeout: int = 0


def export(request: Request, as_json: bool) -> int:
    limits, terminal = load_config(request.config).limits, Terminal(as_json)
    for folder in find_results(request.paths):
        with terminal.errors_for(folder), locked(folder), open_result(folder) as (document, pages):
            if document.error:
                raise UsageError(
                    "nothing_to_export", f"The document failed, so it has no text. {document.error.message}"
                )
            document.files = [name for name in document.files if (folder / name).exists()]
            wanted = request.options.formats or document.settings.formats
            write_result(folder, document, pages, _scan(folder, document, request, limits), wanted)
            terminal.file_done(document, folder)
    return terminal.close(None)


def redo(request: Request, as_json: bool) -> int:
    return asyncio.run(_redo(request, Terminal(as_json)))


async def _redo(request: Request, terminal: Terminal) -> int:
    limits = load_config(request.config).limits
    for folder in find_results(request.paths):
        with terminal.errors_for(folder), locked(folder), open_result(folder) as (earlier, pages):
            if not earlier.pages:
                raise UsageError("nothing_to_redo", "The file was never opened. Fix its error, and run pagefleet ocr.")
            if request.options.pages is None and not earlier.summary.flagged_pages:
                if formats := request.options.formats:
                    write_result(folder, earlier, pages, _scan(folder, earlier, request, limits), formats)
                terminal.file_done(earlier, folder, reused=True)
                continue
            document = await (_redo_remote if request.api else _redo_local)(earlier, pages, request, terminal)
            write_result(folder, document, pages, _scan(folder, document, request, limits))
            terminal.file_done(document, folder)
    return terminal.close(None)


async def _redo_local(
    earlier: DocumentResult, pages: PageSpool, request: Request, terminal: Terminal
) -> DocumentResult:
    numbers = pages_to_redo(request.options.pages, format_ranges(earlier.summary.flagged_pages), earlier.page_count)
    options, source = options_for_redo(request.options, earlier.settings), scan_file(earlier, request.source)
    async with open_local(
        load_config(request.config), options, request.server, terminal, with_fallbacks=False
    ) as backend:
        backend.settings.fallback = None
        with temporary_spool() as readings:
            async with backend.opened(source) as scan:
                await backend.read_pages(source, scan, select_pages(numbers, scan.page_count), readings.add)
            return merge(earlier, pages, readings, backend.settings)


async def _redo_remote(
    earlier: DocumentResult, pages: PageSpool, request: Request, terminal: Terminal
) -> DocumentResult:
    """The job may lack pages that other runs have read into this folder, so its flagged pages are not the folder's."""
    numbers = pages_to_redo(request.options.pages, format_ranges(earlier.summary.flagged_pages), earlier.page_count)
    with_model = request.options.model_copy(update={"model": request.options.model or earlier.settings.model})
    assert request.api
    async with open_remote(request.api, with_model, request.timeout, terminal) as backend:
        with temporary_spool() as readings:
            is_too_long = len(numbers) > LONGEST_PAGES_OPTION
            asked = request.options if is_too_long else request.options.model_copy(update={"pages": numbers})
            redone = await backend.redo(earlier.job_id, asked, readings)
            redone.name, redone.source = earlier.name, earlier.source
            return merge_run(earlier, pages, redone, readings)


def _scan(folder: Path, document: DocumentResult, request: Request, limits: Limits) -> SourceOpener:
    return partial(open_scan, folder, document, request.source, limits, request.options.password)
