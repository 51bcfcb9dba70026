"""A folder of results as an archive."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pagefleet
from pagefleet.config import load_config
from pagefleet.documents.file_types import readable_name
from pagefleet.documents.sandboxed import SandboxedDocument
from pagefleet.errors import PagefleetError, UsageError
from pagefleet.results.load import load_result, page_fields, why_not_a_result
from pagefleet.results.reviews import with_review
from pagefleet.review.archive import REDO_SECONDS, Choices, Heading, Listed, identity_of
from pagefleet.review.entries import queued_page
from pagefleet.review.exporter import Exporter
from pagefleet.review.queue import Entry
from pagefleet.run.finding import no_results_error, results_at
from pagefleet.run.review_files import REVIEWS, stored_reviews
from pagefleet.run.reviewing import open_page, save_review
from pagefleet.run.scans import open_scan
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.options import Options
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult, PageResult
from pagefleet.schemas.reviews import PageView, ReviewRequest

_QUEUED_FIELDS = ("page", "status", "reasons", "risk", "model")


class FolderArchive:
    def __init__(self, path: Path, choices: Choices) -> None:
        self._root = (path.parent if path.name == RESULT_FILE and path.is_file() else path).resolve()
        if next(results_at(self._root), None) is None:
            raise no_results_error(path)
        self.title, self.identity = readable_name(self._root.name), identity_of(self._root.as_uri())
        self.can_edit = True
        self._choices, self._config = choices, load_config(choices.config)
        self.models = list(self._config.with_engine_models().models)
        self._exporter = Exporter(choices.source, self._config.limits, choices.password)

    def close(self) -> None:
        self._exporter.close()

    def warnings(self) -> list[str]:
        return [*map(readable_name, self._exporter.failures.copy().values())]

    def documents(self) -> Iterator[Listed]:
        for folder in results_at(self._root):
            with suppress(FileNotFoundError):
                parts = [folder / RESULT_FILE, *sorted((folder / REVIEWS).glob("*"))]
                stamp = " ".join(f"{stat.st_mtime_ns} {stat.st_size}" for stat in map(os.stat, parts))
                yield Listed(folder.as_uri(), stamp, partial(self._entry, folder))

    def heading(self, document: str) -> Heading:
        result = _header(self._folder(document))
        return Heading(result.name, result.settings, result.sha256 or "")

    def page(self, document: str, number: int) -> PageView:
        return open_page(self._folder(document), number)

    def review(self, document: str, number: int, request: ReviewRequest) -> PageView:
        view = save_review(folder := self._folder(document), number, request)
        self._exporter.request(folder)
        return view

    def redo(self, document: str, options: Options) -> None:
        """The command runs in a process of its own, which gives the engine's memory back when it ends."""
        given = vars(self._choices) | options.model_dump(include={"pages", "model", "max_tokens"})
        given.pop("by")
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value is not None]
        folder = self._folder(document)
        command = [
            sys.executable,
            "-P",
            "-m",
            "pagefleet",
            "redo",
            "--local",
            "--json",
            *flags,
            str(folder / RESULT_FILE),
        ]
        path = os.pathsep.join(filter(None, [str(Path(pagefleet.__file__).parents[1]), *sys.path]))
        environment = os.environ | {"PYTHONPATH": path}
        try:
            with self._exporter.paused(folder):
                done = subprocess.run(command, env=environment, capture_output=True, timeout=REDO_SECONDS, check=False)
        except subprocess.TimeoutExpired:
            raise PagefleetError("page_timeout", f"It took more than {REDO_SECONDS // 60} minutes.") from None
        if not done.stdout.strip():
            said = done.stderr.decode(errors="replace").strip().splitlines() or ["pagefleet redo was killed."]
            raise PagefleetError("redo_failed", said[-1].removeprefix("pagefleet: "))
        if "sha256" not in (outcome := json.loads(done.stdout.splitlines()[-1])):
            error = Reason.model_validate(outcome["error"])
            raise PagefleetError(error.code, error.message)

    def open_scan(self, document: str) -> AbstractContextManager[SandboxedDocument]:
        folder, choices = self._folder(document), self._choices
        return open_scan(folder, _header(folder), choices.source, self._config.limits, choices.password)

    def _folder(self, document: str) -> Path:
        path = unquote(document.removeprefix("file://"), errors="surrogateescape")
        folder = Path(os.path.realpath(path.replace("\0", "")))
        if not (folder.is_relative_to(self._root) and (folder / RESULT_FILE).is_file()):
            raise UsageError("not_found", f"That result is not in {self._root}, the folder that is being reviewed.")
        return folder

    def _entry(self, folder: Path) -> Entry:
        try:
            return self._read_entry(folder)
        except (PagefleetError, OSError) as error:
            why = str(error)
        except (ValueError, KeyError) as error:
            why = f"Its {RESULT_FILE} cannot be opened: {why_not_a_result(ValueError(error))}"
        return Entry(readable_name(folder.relative_to(self._root.parent)), problem=readable_name(why))

    def _read_entry(self, folder: Path) -> Entry:
        result = _header(folder)
        if not result.summary.pages:
            return Entry(result.name, problem=result.error.message if result.error else "It was not read.")
        reviews = {one.number: one for one in stored_reviews(folder, result.sha256)}
        entry, wanted = Entry(result.name), {*result.summary.flagged_pages, *reviews}
        for fields in page_fields(folder / RESULT_FILE) if wanted else ():
            if stored := reviews.get(fields["page"]):
                page = with_review(written := PageResult.model_validate(fields), stored)
                if page != written:  # The app was killed before it had written the files.
                    self._exporter.request(folder)
            elif fields["page"] in wanted:  # Validating the blocks would take most of the time.
                page = PageResult.model_validate({key: fields[key] for key in _QUEUED_FIELDS if key in fields})
            else:
                continue
            if page.flagged or page.review:
                (entry.flagged if page.flagged else entry.reviewed).append(queued_page(result.name, page))
        return entry


def _header(folder: Path) -> DocumentResult:
    try:
        return load_result(folder / RESULT_FILE)
    except ValueError as error:
        raise UsageError("not_a_result", f"Its {RESULT_FILE} cannot be opened: {why_not_a_result(error)}") from None
