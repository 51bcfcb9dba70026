"""A run's progress and its closing summary."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from pagefleet.cli.exits import FATAL_CODES, exit_status
from pagefleet.cli.printing import print_json, printable, with_spaces
from pagefleet.documents.file_types import readable_name
from pagefleet.errors import PagefleetError
from pagefleet.run.observer import Observer
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult, PageResult


class Terminal(Observer):
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("pages, {task.description}"),
            TimeElapsedColumn(),
        )
        self._bar = Progress(
            *columns,
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=0)
        self._total_lock = threading.Lock()
        self._files = 0
        self._has_failures = False
        self._documents = Counter[str]()
        self._pages = Counter[str]()
        self._problems: list[list[str]] = []

    def say(self, message: str) -> None:
        self._console.print(printable(message))

    @contextmanager
    def progress(self, files: int) -> Iterator[None]:
        self._files = files
        self._show_files()
        with self._bar:
            yield

    def pages_found(self, count: int) -> None:
        with self._total_lock:
            self._bar.update(self._task, total=(self._bar.tasks[0].total or 0) + count)

    def pages_read(self, count: int) -> None:
        self._bar.advance(self._task, count)

    def pages_not_replaced(self, name: str, failures: list[PageResult]) -> None:
        self._has_failures = True
        self._problems.append(
            [f"{name}: this run could not read some pages, so their earlier readings are kept", *_by_reason(failures)]
        )

    def file_done(self, document: DocumentResult, folder: Path, *, reused: bool = False) -> None:
        self._documents[document.status] += 1
        self._pages.update(document.summary.pages)
        self._show_files()
        status = "already done" if reused else with_spaces(document.status)
        self.say(f"{status:<12}  {document.name} -> {folder}")
        if self._as_json:
            print_json(
                {"folder": readable_name(folder), "already_done": reused, **document.model_dump(exclude={"pages"})}
            )
        self._has_failures |= bool(document.export_errors)
        if document.status != "complete" or document.export_errors or document.export_notes:
            self._problems.append(_problems(document, folder))

    @contextmanager
    def errors_for(self, folder: Path) -> Iterator[None]:
        """Record an error with one stored result, which stays unchanged, so that the command can continue."""
        try:
            yield
        except (PagefleetError, OSError) as error:
            if isinstance(error, PagefleetError) and error.code in FATAL_CODES:
                raise
            self._documents["failed"] += 1
            code = error.code if isinstance(error, PagefleetError) else "write_failed"
            if self._as_json:
                why = {"code": code, "message": readable_name(str(error))}
                print_json({"folder": readable_name(folder), "status": "failed", "error": why})
            self._problems.append([f"{folder}: left as it was", f"  {code}: {error}"])

    def close(self, out: Path | None) -> int:
        """Print the summary, and return the exit status."""
        self.say("")
        self.say(
            f"{_tally(self._documents, 'file')}; {_tally(self._pages, 'page')}."
            + (f" Results are in {out}" if out else "")
        )
        for lines in sorted(self._problems):
            for line in lines:
                self.say(line)
        return exit_status([*self._documents, *(["failed"] if self._has_failures else [])])

    def _show_files(self) -> None:
        self._bar.update(self._task, description=f"{self._documents.total()}/{self._files} files")


def _problems(document: DocumentResult, folder: Path) -> list[str]:
    lines = [f"{document.name}: {with_spaces(document.status)}"]
    if document.error:
        lines.append(f"  {document.error.code}: {document.error.message}")
    for name, why in document.export_errors.items():
        lines.append(f"  no {name} file ({why.code}): {why.message}")
        if (outdated := folder / FILE_NAMES.get(name, name)).exists():
            lines.append(f"  {outdated} is left as it was, and lacks the latest changes.")
    lines += [f"  {name} ({note.code}): {note.message}" for name, note in document.export_notes.items()]
    if not document.pages:  # An earlier result, of which only the summary was opened.
        lines += [f"  {code}: pages {format_ranges(numbers)}" for code, numbers in document.summary.reasons.items()]
    return lines + _by_reason(document.pages, but=document.error)


def _by_reason(all_pages: list[PageResult], but: Reason | None = None) -> list[str]:
    lines, pages_by_reason = [], defaultdict(list)
    for page in all_pages:
        for reason in page.reasons:
            if reason != but:
                pages_by_reason[page.status, reason.code, reason.message].append(page.page)
    for (status, code, message), numbers in pages_by_reason.items():
        pages = f"page{'s' if len(numbers) > 1 else ''} {format_ranges(numbers)}"
        lines.append(f"  {pages} {with_spaces(status)} ({code}): {message}")
    return lines


def _tally(counts: Counter[str], noun: str) -> str:
    total = counts.total()
    parts = ", ".join(f"{count} {with_spaces(status)}" for status, count in counts.most_common())
    return f"{total} {noun}{'' if total == 1 else 's'}" + (f" ({parts})" if parts else "")
