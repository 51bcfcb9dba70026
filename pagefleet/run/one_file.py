"""`pagefleet.read`: one file, read on this machine in one call."""

import asyncio
import os
import tempfile
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any, Unpack

from pagefleet.config import load_config
from pagefleet.errors import UsageError
from pagefleet.run.files import read_files
from pagefleet.run.inputs import find_inputs
from pagefleet.run.local import open_local
from pagefleet.run.observer import Observer
from pagefleet.run.result_folders import open_result
from pagefleet.schemas.options import OptionArguments, Options
from pagefleet.schemas.results import DocumentResult


def read(
    path: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    server: str | None = None,
    **options: Unpack[OptionArguments],
) -> DocumentResult:
    """Read a file on this machine, as `pagefleet ocr` does. A file that cannot be read gives a `failed` result.

    With `out`, its files are written to `out/NAME/`, and pages that are already there are not read again.
    Raises UsageError for a wrong path, option or configuration, and PagefleetError if the model server is down.
    """
    asked, outcome = Options.of(options), _Outcome()
    if Path(path).is_dir():
        raise UsageError("no_such_file", f"{path} is a folder. Read each of its files, or use pagefleet ocr.")
    if out is None and asked.formats:
        raise UsageError("invalid_options", "`formats` are files, so they need a folder: give `out`.")
    asked = asked.model_copy(update={"formats": []}) if out is None else asked

    async def read_into(folder: Path) -> None:
        files = find_inputs([Path(path)], folder)
        async with open_local(load_config(None if config is None else Path(config)), asked, server, outcome) as backend:
            await read_files(files, backend, folder, outcome, force=asked.reuse is False, metadata=asked.metadata)

    with tempfile.TemporaryDirectory() if out is None else nullcontext(out) as folder:
        _run_in_thread(read_into(Path(folder)))
        document = outcome.with_full_pages()
    return document.model_copy(update={"files": []}) if out is None else document


class _Outcome(Observer):
    def file_done(self, document: DocumentResult, folder: Path, *, reused: bool = False) -> None:
        self._document, self._folder = document, folder

    def with_full_pages(self) -> DocumentResult:
        if self._document.error and not self._document.pages:
            return self._document
        with open_result(self._folder) as (stored, pages):
            # If this run failed, the folder still holds the earlier result. Return the failure.
            return (
                self._document
                if self._document.error and not stored.error
                else stored.model_copy(update={"pages": list(pages)})
            )


def _run_in_thread(work: Coroutine[Any, Any, None]) -> None:
    """The caller's thread may already be running an event loop, as in a notebook."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)  # After Ctrl-C, this ends the child processes.
