"""The flow of a run: for each file, find its result folder, resume or read it, and write the result."""

import asyncio
import uuid
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pagefleet.documents import file_sha256
from pagefleet.errors import PagefleetError
from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.results.spool import PageSpool
from pagefleet.run.backend import Backend
from pagefleet.run.inputs import InputFile
from pagefleet.run.observer import Observer
from pagefleet.run.result_folders import ResultFolders, write_result
from pagefleet.run.resuming import is_done, is_reusable, open_journal
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult


async def read_files(
    files: Iterable[InputFile], backend: Backend, out: Path, observer: Observer, *, force: bool
) -> None:
    """A file that fails does not stop the others."""
    run, pending = _Run(backend, ResultFolders(out), observer, force), iter(files)

    async def read_pending() -> None:
        for file in pending:
            await run.read(file)

    await asyncio.gather(*(read_pending() for _ in range(backend.files_at_once)))


class _Run:
    def __init__(self, backend: Backend, folders: ResultFolders, observer: Observer, force: bool) -> None:
        self._backend, self._folders, self._observer = backend, folders, observer
        self._force = force or not backend.can_reuse
        # Files with the same name get their folders in input order, however long each takes to hash.
        self._in_order = asyncio.Lock()

    async def read(self, file: InputFile) -> None:
        facts = DocumentFacts(uuid.uuid4().hex, file.name, file.source, self._backend.settings)
        try:
            async with self._in_order:
                try:
                    facts.sha256 = await asyncio.to_thread(file_sha256, file.path)
                except OSError as error:
                    facts.error = _unreadable(error)
                folder, earlier = self._folders.claim(file, facts.sha256)
            reusable = earlier if earlier and not self._force and is_reusable(earlier, facts) else None
            if reusable and is_done(reusable, facts.settings, folder):
                self._observer.file_done(reusable, folder, reused=True)
                return
            with open_journal(folder, facts, force=self._force, from_result=bool(reusable)) as pages:
                before = pages.summaries
                document = await self._read_pages(file, facts, pages)
                if earlier and earlier.sha256 == facts.sha256 and document.error and not earlier.error:
                    self._observer.say(f"{file.name}: this run failed, so its earlier result is kept")
                else:
                    if reusable:
                        document.job_id = reusable.job_id
                        document.revision = reusable.revision + (pages.summaries != before)
                    open_source = partial(self._backend.open_source, file.path)
                    await asyncio.to_thread(write_result, folder, document, pages, open_source)
        except OSError as error:
            facts.error = Reason(code="write_failed", message=f"The result cannot be written: {error}")
            document, folder = assemble(facts, []), self._folders.out
        self._observer.file_done(document, folder)

    async def _read_pages(self, file: InputFile, facts: DocumentFacts, pages: PageSpool) -> DocumentResult:
        try:
            if facts.error is None:
                return await self._backend.read(file.path, facts, pages)
        except PagefleetError as error:
            facts.error = error.reason
        except OSError as error:
            facts.error = _unreadable(error)
        pages.keep_only(set())
        return assemble(facts, [])


def _unreadable(error: OSError) -> Reason:
    message = f"The file cannot be opened ({error.strerror}). Check that it exists and that you may read it."
    return Reason(code="unreadable_file", message=message)
