"""`pagefleet ocr`: choose where to read, read every file, and report."""

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from pagefleet.assembly import DocumentFacts, assemble
from pagefleet.cli.addresses import address, deployment
from pagefleet.cli.inputs import InputFile, find_inputs
from pagefleet.cli.local import open_local
from pagefleet.cli.place import Place
from pagefleet.cli.remote import open_remote
from pagefleet.cli.result_folders import ResultFolders, write_result
from pagefleet.cli.terminal import Report
from pagefleet.config import load_config
from pagefleet.documents import file_sha256
from pagefleet.errors import PagefleetError, UsageError
from pagefleet.options import Options
from pagefleet.results import DocumentResult, Reason


@dataclass(frozen=True)
class Request:
    paths: list[Path]
    out: Path
    options: Options
    server: str | None
    api: str | None
    local: bool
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
    if request.local or request.server:
        raise UsageError("invalid_options", "--api sends the files away; it cannot go with --local or --server.")
    if request.config:
        raise UsageError("invalid_options", "A deployment has its own configuration. Add --local to use --config.")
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
            if earlier and not force and place.can_reuse and _is_done(earlier, facts, folder):
                report.file_done(earlier, folder, reused=True)
                continue
            document = await _read_file(file, facts, place)
            write_result(folder, document)
        except OSError as error:
            facts.error = Reason(code="write_failed", message=f"The result cannot be written: {error}")
            document, folder = assemble(facts, []), folders.out
        report.file_done(document, folder)


async def _read_file(file: InputFile, facts: DocumentFacts, place: Place) -> DocumentResult:
    try:
        if facts.error is None:
            return await place.read(file.path, facts)
    except PagefleetError as error:
        facts.error = error.reason
    except OSError as error:
        facts.error = _unreadable(error)
    return assemble(facts, [])


def _unreadable(error: OSError) -> Reason:
    message = f"The file cannot be opened ({error.strerror}). Check that it exists and that you may read it."
    return Reason(code="unreadable_file", message=message)


def _is_done(earlier: DocumentResult, facts: DocumentFacts, folder: Path) -> bool:
    same = earlier.sha256 == facts.sha256 and earlier.settings == facts.settings
    return same and earlier.status == "complete" and all((folder / name).exists() for name in earlier.files)
