"""The sets of results that are compared, and how fast each was read."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from pagefleet.errors import UsageError
from pagefleet.results.load import load_result, why_not_a_result
from pagefleet.run.finding import find_results
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.results import DocumentResult, PageResult


@dataclass(frozen=True)
class Run:
    """A folder of results, which is one column of the comparison."""

    folder: Path
    documents: dict[Path, DocumentResult]
    """By their own folders, and without their pages."""


def find_runs(paths: list[Path]) -> list[Run]:
    """Single results in one folder, as `results/*` gives them, are one run."""
    found: dict[Path, Run] = {}
    for path in paths:
        folders = find_results([path])
        path = path.parent if path.is_file() else path
        root = Path(os.path.normpath(path / "..")) if (path / RESULT_FILE).is_file() else path
        found.setdefault(root.resolve(), Run(root, {})).documents.update({one: _header(one) for one in folders})
    for run in found.values():
        _check_one_model_a_file(run)
    return list(found.values())


def _header(folder: Path) -> DocumentResult:
    path = folder / RESULT_FILE
    try:
        return load_result(path)
    except ValueError as error:
        raise UsageError("not_a_result", f"{path} is not a {RESULT_FILE}: {why_not_a_result(error)}") from None


def _check_one_model_a_file(run: Run) -> None:
    first: dict[tuple[str, str | None], Path] = {}
    for folder, document in run.documents.items():
        other = first.setdefault((document.name, document.sha256), folder)
        if run.documents[other].settings.model != document.settings.model:
            raise UsageError(
                "invalid_options",
                f"{other} and {folder} are two models' results for one file. Keep each model's results in a folder of "
                "its own, and name each of those folders.",
            )


@dataclass
class Stopwatch:
    """Pages are read side by side, so a machine's time is that in which it held any page."""

    _spans: dict[str, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, page: PageResult) -> None:
        seconds, end = page.diagnostics.get("seconds"), page.diagnostics.get("finished_at")
        if isinstance(seconds, int | float) and isinstance(end, int | float) and 0 <= seconds <= end < 1e12:
            self._spans[str(page.diagnostics.get("worker_id"))].append((end - seconds, end))

    @property
    def seconds_per_page(self) -> float | None:
        """None if no page says when it was read, as in an older result."""
        busy, pages = 0.0, sum(map(len, self._spans.values()))
        for spans in self._spans.values():
            counted_until = 0.0
            for start, end in sorted(spans):
                busy += max(0.0, end - max(start, counted_until))
                counted_until = max(counted_until, end)
        return busy / pages if pages else None
