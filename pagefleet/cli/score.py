"""`pagefleet score`: print each model's errors and worst pages, and write the page with plots."""

import math
from collections.abc import Iterator
from pathlib import Path

from pagefleet.cli.printing import print_json, print_lines, print_message
from pagefleet.errors import UsageError
from pagefleet.score.metrics import passages
from pagefleet.score.page import comparison_page
from pagefleet.score.scoring import score
from pagefleet.score.summary import Summary, headline, summarise, table

_PAGES_SHOWN, _DIFFERENCES_SHOWN, _LONGEST_TEXT = 3, 3, 50
_PAGE_NAME = "score.html"


def run(results: list[Path], truth: Path | None, out: Path, prices: list[float], as_json: bool) -> None:
    if not all(0 <= price < math.inf for price in prices):
        raise UsageError("invalid_options", "--usd-per-hour must be a price, such as 1.10.")
    notes: list[str] = []
    runs = score(results, truth, notes)
    if len(prices) not in (0, 1, len(runs)):
        raise UsageError("invalid_options", f"Give --usd-per-hour once, or once for each of the {len(runs)} folders.")
    summaries = summarise(runs, prices)
    figures = [summary.as_json() for summary in summaries]
    if untimed := [one["folder"] for one in figures if one["seconds_per_page"] is None]:
        notes.append(f"The speed is unknown for {', '.join(untimed)}, whose pages do not say when they were read.")
    if not prices and len(untimed) < len(runs):
        notes.append("For the cost, give --usd-per-hour the price of the machine that read the pages.")
    if as_json:
        print_json(*figures)
    else:
        print_lines(*_aligned(list(table([summary.label for summary in summaries], figures))))
        print_lines(*(line for summary in summaries for line in _worst_pages(summary)), "")
    for note in notes:
        print_message(note)
    path = out if out.suffix.lower() in (".html", ".htm") else out / _PAGE_NAME
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(comparison_page(summaries, figures, notes), encoding="utf-8", errors="replace")
    print_message(f"The plots and all differences of the worst pages are in {path}")


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ("   ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)


def _worst_pages(summary: Summary) -> Iterator[str]:
    if worst := summary.worst[:_PAGES_SHOWN]:
        yield from ("", f"The worst pages of {summary.label}, with their longest differences:")
    for page in worst:
        yield f"  {headline(page)}"
        different = [passage for passage in passages(page.truth, page.reading) if passage.differs]
        for truth, reading in sorted(different, key=lambda texts: -max(map(len, texts)))[:_DIFFERENCES_SHOWN]:
            if truth and reading:
                yield f"    read {_quoted(reading)} for {_quoted(truth)}"
            else:
                yield f"    {'left out' if truth else 'added'} {_quoted(truth or reading)}"


def _quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= _LONGEST_TEXT else f'"{text[:_LONGEST_TEXT]}..."'
