"""Reading each file into its result's folder."""

import asyncio
import uuid
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pagefleet.documents import file_sha256
from pagefleet.errors import PagefleetError
from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.results.spool import PageSpool
from pagefleet.run.inputs import InputFile
from pagefleet.run.observer import Observer
from pagefleet.run.place import Place
from pagefleet.run.result_folders import ResultFolders, write_result
from pagefleet.run.resuming import is_done, open_journal, reads_alike
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult


async def read_files(files: Iterable[InputFile], place: Place, out: Path, observer: Observer, *, force: bool) -> None:
    """One bad file stops no other."""
    run, pending = _Run(place, ResultFolders(out), observer, force), iter(files)

    async def read_pending() -> None:
        for file in pending:
            await run.read(file)

    await asyncio.gather(*(read_pending() for _ in range(place.files_at_once)))


class _Run:
    def __init__(self, place: Place, folders: ResultFolders, observer: Observer, force: bool) -> None:
        self._place, self._folders, self._observer = place, folders, observer
        self._afresh = force or not place.can_reuse
        # Files of one name get their folders in the order that they were given, however long each takes to hash.
        self._in_order = asyncio.Lock()

    async def read(self, file: InputFile) -> None:
        facts = DocumentFacts(uuid.uuid4().hex, file.name, file.source, self._place.settings)
        try:
            async with self._in_order:
                try:
                    facts.sha256 = await asyncio.to_thread(file_sha256, file.path)
                except OSError as error:
                    facts.error = _unreadable(error)
                folder, earlier = self._folders.claim(file, facts.sha256)
            alike = earlier if earlier and not self._afresh and reads_alike(earlier, facts) else None
            if alike and is_done(alike, facts.settings, folder):
                self._observer.file_done(alike, folder, reused=True)
                return
            with open_journal(folder, facts, afresh=self._afresh, from_result=bool(alike)) as pages:
                before = pages.summaries
                document = await self._read_pages(file, facts, pages)
                if earlier and earlier.sha256 == facts.sha256 and document.error and not earlier.error:
                    self._observer.say(f"{file.name}: its earlier result is left as it was")
                else:
                    if alike:
                        document.job_id, document.revision = alike.job_id, alike.revision + (pages.summaries != before)
                    open_source = partial(self._place.open_source, file.path)
                    await asyncio.to_thread(write_result, folder, document, pages, open_source)
        except OSError as error:
            facts.error = Reason(code="write_failed", message=f"The result cannot be written: {error}")
            document, folder = assemble(facts, []), self._folders.out
        self._observer.file_done(document, folder)

    async def _read_pages(self, file: InputFile, facts: DocumentFacts, pages: PageSpool) -> DocumentResult:
        try:
            if facts.error is None:
                return await self._place.read(file.path, facts, pages)
        except PagefleetError as error:
            facts.error = error.reason
        except OSError as error:
            facts.error = _unreadable(error)
        pages.keep_only(set())
        return assemble(facts, [])


def _unreadable(error: OSError) -> Reason:
    message = f"The file cannot be opened ({error.strerror}). Check that it exists and that you may read it."
    return Reason(code="unreadable_file", message=message)
