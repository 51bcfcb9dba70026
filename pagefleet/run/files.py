"""The flow of a run: for each file, find its result folder, read the pages that it lacks, and write the result."""

import asyncio
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from pagefleet.errors import DocumentError, PagefleetError
from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.results.spool import temporary_spool
from pagefleet.run.backend import Backend
from pagefleet.run.claims import ResultFolders
from pagefleet.run.inputs import InputFile
from pagefleet.run.observer import Observer
from pagefleet.run.result_folders import update_result, write_result
from pagefleet.run.resuming import GrowingResult, is_plainly_done, resume
from pagefleet.run.source_file import SourceChangedError, SourceFile
from pagefleet.run.threads import in_thread
from pagefleet.run.unfinished import open_file_list
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult

_ATTEMPTS_AT_A_CHANGING_FILE = 3


async def read_files(
    files: Sequence[InputFile],
    backend: Backend,
    out: Path,
    observer: Observer,
    *,
    force: bool,
    metadata: dict[str, str] | None = None,
) -> None:
    """A file that fails does not stop the others."""
    run, pending = Run(backend, ResultFolders(out), observer, force, metadata or {}), iter(files)

    async def read_pending() -> None:
        for file in pending:
            outcome = await run.read(file)
            error = outcome.document.error
            unfinished.end(file, error if error and error.code == "write_failed" else None)
            observer.file_done(outcome.document, outcome.folder, reused=outcome.reused)

    with open_file_list(out, files) as unfinished:
        await asyncio.gather(*(read_pending() for _ in range(backend.files_at_once)))


@dataclass(frozen=True)
class Outcome:
    document: DocumentResult
    folder: Path
    reused: bool = False
    is_stored: bool = False
    """Whether `document` is the folder's result. If not, it is a failure of this run that was not written."""


class Run:
    def __init__(
        self, backend: Backend, folders: ResultFolders, observer: Observer, force: bool, metadata: dict[str, str]
    ) -> None:
        self._backend, self._folders, self._observer, self._force = backend, folders, observer, force
        self._metadata = metadata

    async def read(self, file: InputFile) -> Outcome:
        try:
            for _ in range(_ATTEMPTS_AT_A_CHANGING_FILE - 1):
                with suppress(SourceChangedError):
                    return await self._attempt(file, is_last=False)
                self._observer.say(f"{file.name}: the file has changed, so it is opened again")
            return await self._attempt(file, is_last=True)
        except OSError as error:
            reason = Reason(code="write_failed", message=f"The result cannot be written: {error}")
            return Outcome(assemble(replace(self._facts(file), error=reason), []), self._folders.out)

    async def read_and_release(self, file: InputFile) -> Outcome:
        """For a caller that may be given the same file again."""
        async with self._folders.turn_of(file):
            try:
                return await self.read(file)
            finally:
                self._folders.release(file)

    def _facts(self, file: InputFile) -> DocumentFacts:
        settings = self._backend.settings.model_copy()
        return DocumentFacts(uuid.uuid4().hex, file.name, file.source, settings, metadata=self._metadata)

    async def _attempt(self, file: InputFile, *, is_last: bool) -> Outcome:
        facts, source, accepted = self._facts(file), None, self._backend.accepted
        async with self._folders.in_order:
            try:
                source = await in_thread(SourceFile, file.path)
                facts.sha256 = source.sha256
            except OSError as error:
                facts.error = _unreadable(error)
            folder, earlier = self._folders.claim(file, facts.sha256)
        may_be_revised = self._backend.keeps_results  # By a redo or a review at the deployment.
        if earlier and not (self._force or may_be_revised) and is_plainly_done(earlier, facts, accepted, folder):
            return Outcome(earlier, folder, reused=True, is_stored=True)
        with ExitStack() as stack:
            result = await in_thread(stack.enter_context, resume(folder, facts, accepted, force=self._force))
            try:
                failure = await self._read_pages(source, result) if source else assemble(facts, [])
                if source and not failure:
                    return await in_thread(self._write, folder, source, result)
            except SourceChangedError as error:
                if not is_last:
                    self._folders.release(file)
                    raise
                failure = assemble(replace(facts, sha256=None, error=error.reason), [])
            assert failure
            return await in_thread(self._record_failure, folder, failure, result)

    async def _read_pages(self, source: SourceFile, result: GrowingResult) -> DocumentResult | None:
        try:
            return await self._backend.read(source, result)
        except SourceChangedError:
            raise
        except PagefleetError as error:
            return assemble(replace(result.facts, error=error.reason), [])
        except OSError as error:
            source.check()
            with suppress(OSError), source.path.open("rb"):
                raise error from None  # The input can be read, so it is the journal or a temporary file that failed.
            return assemble(replace(result.facts, error=_unreadable(error)), [])

    def _write(self, folder: Path, source: SourceFile, result: GrowingResult) -> Outcome:
        assert result.document
        result.document.metadata = self._metadata or result.document.metadata
        open_source, formats = partial(self._backend.open_source, source), result.facts.settings.formats
        written = update_result(folder, result.document, result.pages, open_source, formats, changed=result.has_changed)
        result.journal.remove()
        if result.unread:
            self._observer.pages_not_replaced(result.document.name, result.unread)
        return Outcome(result.document, folder, reused=not written, is_stored=True)

    def _record_failure(self, folder: Path, failure: DocumentResult, result: GrowingResult) -> Outcome:
        """Without a hash, nothing shows that the stored result is out of date."""
        has_text = result.stored is not None and not result.stored.error
        keeps_earlier = has_text or (failure.sha256 is None and (folder / RESULT_FILE).exists())
        if keeps_earlier:
            self._observer.say(f"{failure.name}: this run failed, so its earlier result is kept")
        else:
            with temporary_spool() as no_pages:
                write_result(folder, failure, no_pages, _no_source)
        if not result.journal.holds_work():
            result.journal.remove()
        return Outcome(failure, folder, is_stored=not keeps_earlier)


def _no_source() -> NoReturn:
    raise DocumentError("source_unreadable", "The file could not be opened.")


def _unreadable(error: OSError) -> Reason:
    message = f"The file cannot be opened ({error.strerror}). Check that it exists and that you may read it."
    return Reason(code="unreadable_file", message=message)
