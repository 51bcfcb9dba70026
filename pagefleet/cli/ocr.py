"""`pagefleet ocr`: choose where to read, read every file, and report."""

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pagefleet.assembly import DocumentFacts, assemble
from pagefleet.cli.addresses import address, deployment
from pagefleet.cli.inputs import InputFile, find_inputs
from pagefleet.cli.local import open_local
from pagefleet.cli.place import Place
from pagefleet.cli.progress import is_done, open_progress, reads_alike
from pagefleet.cli.remote import open_remote
from pagefleet.cli.result_folders import ResultFolders, write_result
from pagefleet.cli.terminal import Report
from pagefleet.config import load_config
from pagefleet.documents import file_sha256
from pagefleet.errors import PagefleetError
from pagefleet.options import Options
from pagefleet.results import DocumentResult, Reason
from pagefleet.spool import PageSpool


@dataclass(frozen=True)
class Request:
    paths: list[Path]
    out: Path
    options: Options
    server: str | None
    api: str | None
    config: Path | None
    force: bool
    timeout: int


async def run(request: Request) -> int:
    report = Report()
    opening = _choose_place(request, report)
    inputs = find_inputs(request.paths, request.out)
    async with opening as place:
        folders = ResultFolders(request.out)
        pending = iter(inputs)
        with report.progress(len(inputs)):
            readers = (_read_files(pending, place, folders, report, request.force) for _ in range(place.files_at_once))
            await asyncio.gather(*readers)
    return report.close(request.out)


def _choose_place(request: Request, report: Report) -> AbstractAsyncContextManager[Place]:
    if request.api is None:
        config = load_config(request.config)
        return open_local(
            config, request.options, None if request.server is None else address("--server", request.server), report
        )
    return open_remote(*deployment(request.api), request.options, request.timeout, report)


async def _read_files(
    pending: Iterator[InputFile], place: Place, folders: ResultFolders, report: Report, force: bool
) -> None:
    for file in pending:
        facts = DocumentFacts(uuid.uuid4().hex, file.name, file.source, place.settings)
        try:
            facts.sha256 = await asyncio.to_thread(file_sha256, file.path)
        except OSError as error:
            facts.error = _unreadable(error)
        try:
            folder, earlier = folders.claim(file, facts.sha256)
            alike = earlier if earlier and place.can_reuse and not force and reads_alike(earlier, facts) else None
            if alike and is_done(alike, facts.settings, folder):
                report.file_done(alike, folder, reused=True)
                continue
            with open_progress(folder, facts, afresh=force or not place.can_reuse, from_result=bool(alike)) as pages:
                before = pages.outlines
                document = await _read_file(file, facts, place, pages)
                if earlier and earlier.sha256 == facts.sha256 and document.error and not earlier.error:
                    report.say(f"{file.name}: its earlier result is left as it was")
                    report.file_done(document, folder)
                    continue
                if alike:
                    document.job_id, document.revision = alike.job_id, alike.revision + (pages.outlines != before)
                await asyncio.to_thread(write_result, folder, document, pages, partial(place.open_source, file.path))
        except OSError as error:
            facts.error = Reason(code="write_failed", message=f"The result cannot be written: {error}")
            document, folder = assemble(facts, []), folders.out
        report.file_done(document, folder)


async def _read_file(file: InputFile, facts: DocumentFacts, place: Place, pages: PageSpool) -> DocumentResult:
    try:
        if facts.error is None:
            return await place.read(file.path, facts, pages)
    except PagefleetError as error:
        facts.error = error.reason
    except OSError as error:
        facts.error = _unreadable(error)
    pages.keep_only(set())
    return assemble(facts, [])


def _unreadable(error: OSError) -> Reason:
    message = f"The file cannot be opened ({error.strerror}). Check that it exists and that you may read it."
    return Reason(code="unreadable_file", message=message)
