"""`pagefleet.Reader` and `pagefleet.read`: reading on this machine, from Python."""

import os
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self, Unpack

from anyio.from_thread import BlockingPortal, start_blocking_portal

from pagefleet.client.arguments import Source, as_file, check_string
from pagefleet.config import load_config
from pagefleet.documents import file_sha256
from pagefleet.documents.file_types import readable_name
from pagefleet.errors import UsageError
from pagefleet.run.claims import ResultFolders
from pagefleet.run.files import Outcome, Run
from pagefleet.run.inputs import InputFile, find_inputs
from pagefleet.run.local import LocalBackend, open_local
from pagefleet.run.observer import Observer
from pagefleet.run.result_folders import open_result
from pagefleet.schemas.options import OptionArguments, Options
from pagefleet.schemas.results import DocumentResult
from pagefleet.schemas.validation import as_path

StrPath = str | os.PathLike[str]


def read(
    path: Source,
    *,
    name: str | None = None,
    out: StrPath | None = None,
    config: StrPath | None = None,
    server: str | None = None,
    **options: Unpack[OptionArguments],
) -> DocumentResult:
    """Read a path, bytes or a binary file on this machine. A file that cannot be read gives a `failed` result.

    With `out`, its files are written to the result's `folder`, and pages that are there are not read again.
    Raises UsageError for a wrong argument or configuration, and PagefleetError if the model server is down.
    """
    with closing(Reader(config=config, server=server, **options)) as reader:
        return reader.read(path, name=name, out=out)


class Reader:
    """Keeps a model loaded until it is closed. Its options are the defaults of its calls. Threads may share it."""

    def __init__(
        self, *, config: StrPath | None = None, server: str | None = None, **options: Unpack[OptionArguments]
    ) -> None:
        if not isinstance(server, str | None):
            raise UsageError("invalid_options", "`server` must be a URL, as a string.")
        self._options, self._server = Options.of(options), server
        self._config = load_config(None if config is None else as_path("config", config)).with_engine_models()
        self._lock, self._resources, self._is_closed = threading.Lock(), ExitStack(), False
        self._loaded: tuple[BlockingPortal, LocalBackend] | None = None
        self._folders: dict[Path, ResultFolders] = {}
        self._reading: set[Future[Outcome]] = set()

    def __enter__(self) -> Self:
        self._load()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the reads that are still running, and unloads the model."""
        with self._lock:
            self._is_closed = True
            for outcome in list(self._reading):
                outcome.cancel()
            self._resources.close()

    def read(
        self, source: Source, *, name: str | None = None, out: StrPath | None = None, **options: Unpack[OptionArguments]
    ) -> DocumentResult:
        """The same as `pagefleet.read`."""
        (result,) = self._read_all([(name, source)], self._options_for(options, out), _out_folder(out))
        return result

    def read_many(
        self,
        sources: Iterable[Source | tuple[str, Source]],
        *,
        out: StrPath | None = None,
        **options: Unpack[OptionArguments],
    ) -> Iterator[DocumentResult]:
        """Read several files at once, and yield their results in order. To name a source, give `(name, source)`.

        Sources are taken as they are needed, so there may be any number of them.
        """
        is_one = isinstance(sources, str | bytes | bytearray | memoryview | Mapping) or hasattr(sources, "read")
        if is_one or not isinstance(sources, Iterable):
            message = "`sources` must hold paths, bytes, binary files or (name, source) pairs. For one file, call read."
            raise UsageError("invalid_options", message)
        named = (one if isinstance(one, tuple) and len(one) == 2 else (None, one) for one in sources)
        return self._read_all(named, self._options_for(options, out), _out_folder(out))

    def _options_for(self, given: OptionArguments, out: StrPath | None) -> Options:
        options = self._options.model_copy(update=Options.of(given).model_dump(exclude_none=True))
        if out is None and options.formats:
            raise UsageError("invalid_options", "`formats` are files, so they need a folder: give `out`.")
        return options.model_copy(update={"formats": []}) if out is None else options

    def _read_all(
        self, sources: Iterable[tuple[str | None, Source]], options: Options, out: Path | None
    ) -> Iterator[DocumentResult]:
        begun = deque[_Reading]()
        try:
            for name, source in sources:
                begun.append(self._begin(name, source, options, out))
                # More files than pages at once, so that the model has work while the first one is waited for.
                if len(begun) > 2 * self._load()[1].files_at_once:
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()
        finally:
            for reading in begun:
                reading.abandon()

    def _begin(self, name: str | None, source: Source, options: Options, out: Path | None) -> "_Reading":
        with ExitStack() as stack:
            file = _input_file(source, name, stack)
            portal, backend = self._load()
            if options.model not in (None, backend.settings.model):
                raise UsageError("invalid_options", f"This Reader has loaded {backend.settings.model}. Make another.")
            settings = self._config.settings_for(options.model_copy(update={"model": backend.settings.model}))
            if out is None:  # The name need not be one that a folder can have.
                folders = ResultFolders(Path(stack.enter_context(tempfile.TemporaryDirectory())))
                placed = replace(file, relative=Path("document"))
            else:
                folders, placed = self._folders.setdefault(out, ResultFolders(out)), file
            backend = backend.with_request(settings, options.password)
            run = Run(backend, folders, Observer(), options.reuse is False, options.metadata or {})
            ended = Future[None]()
            outcome = portal.start_task_soon(_read, run, placed, ended)
            self._reading.add(outcome)
            outcome.add_done_callback(self._reading.discard)
            return _Reading(outcome, ended, {"name": file.name, "files": []} if out is None else {}, stack.pop_all())

    def _load(self) -> tuple[BlockingPortal, LocalBackend]:
        """The work has an event loop of its own, since the caller's thread may be running one, as in a notebook."""
        with self._lock:
            if self._is_closed:
                raise UsageError("invalid_options", "This Reader is closed.")
            if self._loaded is None:
                with ExitStack() as stack:
                    portal = stack.enter_context(start_blocking_portal())
                    opened = open_local(self._config, self._options, self._server, Observer())
                    self._loaded = portal, stack.enter_context(portal.wrap_async_context_manager(opened))
                    self._resources = stack.pop_all()
            return self._loaded


async def _read(run: Run, file: InputFile, ended: Future[None]) -> Outcome:
    try:
        return await run.read_and_release(file)
    finally:
        ended.set_result(None)


@dataclass(frozen=True)
class _Reading:
    outcome: Future[Outcome]
    ended: Future[None]
    """A cancelled `outcome` is done at once, while its work may still be using the temporary files."""
    changes: dict[str, object]
    temporary_files: ExitStack

    def result(self) -> DocumentResult:
        try:
            outcome = self.outcome.result()
            if not outcome.is_stored:  # The folder may still hold an earlier result, but this call has failed.
                return outcome.document.model_copy(update={"files": [], **self.changes})
            with open_result(outcome.folder) as (stored, pages):
                result = stored.model_copy(update={"pages": list(pages), **self.changes})
            result._folder = outcome.folder if result.files else None
            return result
        finally:
            self.abandon()

    def abandon(self) -> None:
        self.outcome.cancel()
        self.ended.add_done_callback(lambda _: self.temporary_files.close())


def _out_folder(out: StrPath | None) -> Path | None:
    """Its real path, since calls that spell one folder in two ways must share its claims."""
    return None if out is None else Path(os.path.realpath(as_path("out", out)))


def _input_file(source: Source, name: str | None, stack: ExitStack) -> InputFile:
    if isinstance(source, str | os.PathLike):
        if os.path.isdir(path := Path(os.fsdecode(source))):  # noqa: PTH112 - unlike Path.is_dir, it never raises
            raise UsageError("no_such_file", f"{path} is a folder. Read each of its files, or use pagefleet ocr.")
        own_name, copy_sha256 = find_inputs([path], None)[0].path.name, None
    else:
        path, stream_name = stack.enter_context(as_file(source))
        copy_sha256 = file_sha256(path)
        own_name = stream_name or copy_sha256  # Under one name, each would have to look through all the earlier ones.
    return InputFile(path.absolute(), Path(own_name if name is None else _checked_name(name)), copy_sha256)


def _checked_name(name: str) -> str:
    """It becomes the result's path under `out`, so it must not lead out of it."""
    check_string("name", name)
    parts = () if "\0" in name else PurePosixPath(name).parts
    if not parts or ".." in parts or parts[0].startswith("/"):
        raise UsageError("invalid_options", "`name` must be a file's name, or a relative path without '..'.")
    return readable_name(name)
