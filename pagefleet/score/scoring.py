"""The flow of `pagefleet score`: find each page's true text, score every run, and keep the pages that all have."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from pagefleet.errors import UsageError
from pagefleet.results.reviews import machine_reading
from pagefleet.run.result_folders import open_result
from pagefleet.schemas.results import MARGIN_LABELS, DocumentResult, PageResult, failed_page, risk_of
from pagefleet.score.matching import Transcriptions, list_transcriptions, match
from pagefleet.score.metrics import Errors, normalised
from pagefleet.score.runs import Run, Stopwatch, find_runs
from pagefleet.score.transcriptions import divided, read_transcription

_NAMED_IN_A_NOTE = 5


class _Truth(NamedTuple):
    origin: str
    """The same in every run: the transcription's path, or the hash of a scan that was reviewed."""
    page: int
    text: str


@dataclass(frozen=True)
class ScoredPage:
    name: str
    page: int
    status: str
    flagged: bool
    reasons: list[str]
    risk: float
    errors: Errors
    truth: str
    reading: str
    """Both texts are normalised."""


@dataclass
class ScoredRun:
    folder: Path
    models: Counter[str] = field(default_factory=Counter)
    """How many pages each has read."""
    pages: dict[tuple[str, int], ScoredPage] = field(default_factory=dict)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)


_TruthsOf = Callable[[Path, DocumentResult, dict[int, str]], Iterator[_Truth]]


def score(paths: list[Path], truth: Path | None, notes: list[str]) -> list[ScoredRun]:
    """Without `truth`, the pages that a person reviewed are the truth. What the user should know goes in `notes`."""
    runs = find_runs(paths)
    sources = _transcribed(runs, truth, notes) if truth else [_reviewed(runs, notes)] * len(runs)
    scored = [_score_run(run, source, bool(truth)) for run, source in zip(runs, sources, strict=True)]
    for run in scored:
        if not run.pages:
            raise UsageError("nothing_to_score", f"No page in {run.folder} has a true text. {_advice(runs[0], truth)}")
        if len(run.models) > 1:
            counts = ", ".join(f"{count:,} by {model}" for model, count in run.models.most_common())
            notes.append(f"{run.folder} holds pages of several models: {counts}.")
    shared = [key for key in scored[0].pages if all(key in run.pages for run in scored)]
    if not shared:
        raise UsageError("nothing_to_score", "These folders share no page that has a true text. Score each alone.")
    left_out = {key: page for run in scored for key, page in run.pages.items()}
    for key in shared:
        del left_out[key]
    if left_out:
        names = [f"{page.name} page {page.page}" for page in left_out.values()]
        notes.append(f"Left out, since not every folder has them: {_some(names)}.")
    for run in scored:
        run.pages = {key: run.pages[key] for key in shared}
    return scored


def _advice(run: Run, truth: Path | None) -> str:
    if truth is None:
        return "Give --truth a folder of transcriptions, or first correct or accept some pages."
    name = Path(next(iter(run.documents.values())).name)
    return f"The transcription of {name}, for example, would be the plain text file {truth / name.stem}.txt."


def _transcribed(runs: list[Run], truth: Path, notes: list[str]) -> list[_TruthsOf]:
    files, read = list_transcriptions(truth), cache(read_transcription)
    matches = [match(run, truth, files) for run in runs]
    used = {file for matched in matches for pages in matched.values() for file in pages.values()}
    if unused := [str(file) for file in files if file not in used]:
        notes.append(f"Not used, since they are not the NAME.txt of any result: {_some(unused)}.")

    def truths(found: Transcriptions, folder: Path, doc: DocumentResult, texts: dict[int, str]) -> Iterator[_Truth]:
        for number, file in found.get(folder, {}).items():
            if number is not None:
                pages = {number: read(file)}
            elif doc.page_count is None:  # The file could not be opened, so nothing says how many pages it has.
                pages = dict(enumerate(read(file).split("\f"), 1))
            else:
                pages = divided(file, read(file), doc.page_count, texts)
            if not (was_read := [page for page in pages if page in texts or (doc.error and not texts)]):
                notes.append(f"{file} is not used for {folder}, which has no page {number}.")
            yield from (_Truth(str(file), page, pages[page]) for page in was_read)

    return [partial(truths, found) for found in matches]


def _reviewed(runs: list[Run], notes: list[str]) -> _TruthsOf:
    """A page that was reviewed in one folder is the truth for that page in all of them. The latest review counts."""
    reviewed = []
    for folder in (folder for run in runs for folder in run.documents):
        with open_result(folder) as (document, pages):
            scan = document.sha256 or str(folder)
            reviewed += [(page.review.at, _Truth(scan, page.page, page.text)) for page in pages if page.review]
    by_scan: dict[str, dict[int, _Truth]] = {}
    for _, truth in sorted(reviewed):
        by_scan.setdefault(truth.origin, {})[truth.page] = truth
    notes.append(
        "The true texts are the reviewed pages. If those were chosen for their flags, they are worse than the rest. "
        "They also favour the model whose text was reviewed."
    )

    def truths(folder: Path, document: DocumentResult, texts: dict[int, str]) -> Iterator[_Truth]:
        found = by_scan.get(document.sha256 or str(folder), {})
        return (found[page] for page in sorted(found) if page in texts or (document.error and not texts))

    return truths


def _score_run(run: Run, truths_of: _TruthsOf, may_lack_margins: bool) -> ScoredRun:
    scored = ScoredRun(run.folder)
    for folder in run.documents:
        with open_result(folder) as (document, pages):
            texts = {}
            for reading in map(machine_reading, pages):
                texts[reading.page] = reading.text
                scored.models[reading.model] += 1
                scored.stopwatch.add(reading)
            for truth in truths_of(folder, document, texts):
                if truth.page in pages:
                    reading = machine_reading(pages[truth.page])
                else:
                    assert document.error
                    reading = failed_page(truth.page, document.settings.model, document.error)
                    scored.models[reading.model] += 1
                scored.pages[truth.origin, truth.page] = _scored(document.name, reading, truth.text, may_lack_margins)
    return scored


def _scored(name: str, page: PageResult, truth: str, may_lack_margins: bool) -> ScoredPage:
    """Many transcribers leave out the running header, the footer or both, so the closest of those readings counts."""
    texts = [page.text]
    margins = [label for label in MARGIN_LABELS if any(block.label == label for block in page.blocks)]
    for left_out in ([[label] for label in margins] + [margins] * (len(margins) > 1)) * may_lack_margins:
        texts.append("\n\n".join(block.text for block in page.blocks if block.label not in left_out))
    pairs = [(Errors.between(*pair), pair) for pair in (normalised(truth, text) for text in texts)]
    errors, pair = min(pairs, key=lambda scored: scored[0].character_errors)
    codes = list(dict.fromkeys(reason.code for reason in page.reasons))
    return ScoredPage(name, page.page, page.status, page.flagged, codes, risk_of(page), errors, *pair)


def _some(names: list[str]) -> str:
    more = len(names) - _NAMED_IN_A_NOTE
    return ", ".join(names[:_NAMED_IN_A_NOTE]) + (f" and {more:,} more" if more > 0 else "")
