"""A run's figures, as JSON and as the rows of a table."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from pagefleet.score.metrics import Errors, passages
from pagefleet.score.scoring import ScoredPage, ScoredRun

BAD_PAGE = 0.05
"""A page with a higher character error rate should have been flagged."""
WORST_PAGES = 10
_DIFFERENCES = 100
_RESAMPLES, _FEWEST_FOR_AN_INTERVAL = 2000, 5
_UNKNOWN = "-"


@dataclass(frozen=True)
class Summary:
    label: str
    run: ScoredRun
    usd_per_hour: float | None

    @property
    def pages(self) -> list[ScoredPage]:
        return list(self.run.pages.values())

    @property
    def worst_first(self) -> list[ScoredPage]:
        return sorted(self.pages, key=lambda page: -page.errors.cer)

    @property
    def worst(self) -> list[ScoredPage]:
        return [page for page in self.worst_first[:WORST_PAGES] if page.errors.character_errors]

    def figures(self) -> dict[str, Any]:
        errors, seconds = [page.errors for page in self.pages], self.run.stopwatch.seconds_per_page
        total, bad = Errors.total(errors), [page for page in self.pages if page.errors.cer > BAD_PAGE]
        price = self.usd_per_hour
        return {
            "folder": str(self.run.folder),
            "model": _main_model(self.run),
            "pages": len(errors),
            **total.as_json(),
            "cer_interval": _interval(errors),
            "median_cer": statistics.median(page.cer for page in errors),
            "unflagged_cer": Errors.total(ok).cer if (ok := [p.errors for p in self.pages if not p.flagged]) else None,
            "flagged_pages": sum(page.flagged for page in self.pages),
            "bad_pages": len(bad),
            "bad_pages_flagged": sum(page.flagged for page in bad),
            "seconds_per_page": seconds,
            "usd_per_1000_pages": None if seconds is None or price is None else 1000 * seconds * price / 3600,
        }

    def as_json(self) -> dict[str, Any]:
        pages = [_page_as_json(page) for page in self.worst_first]
        for fields, page in zip(pages, self.worst, strict=False):
            different = (passage for passage in passages(page.truth, page.reading) if passage.differs)
            fields["differences"] = [passage._asdict() for passage in islice(different, _DIFFERENCES)]
        return {"schema_version": 1, **self.figures(), "by_page": pages}


def summarise(runs: list[ScoredRun], prices: list[float]) -> list[Summary]:
    """A run is called by its model, unless two share one."""
    models = list(map(_main_model, runs))
    labels = models if len(set(models)) == len(runs) else [str(run.folder) for run in runs]
    return [Summary(labels[n], run, prices[n % len(prices)] if prices else None) for n, run in enumerate(runs)]


def _main_model(run: ScoredRun) -> str:
    return run.models.most_common(1)[0][0]


def _page_as_json(page: ScoredPage) -> dict[str, Any]:
    fields = {name: getattr(page, name) for name in ("name", "page", "status", "reasons", "risk")}
    return fields | page.errors.as_json()


def _interval(pages: list[Errors]) -> tuple[float, float] | None:
    """A 95% bootstrap interval. Whole pages are drawn, since errors cluster on the bad ones."""
    counts = np.array([(page.character_errors, page.characters) for page in pages])
    if np.count_nonzero(counts[:, 1]) < _FEWEST_FOR_AN_INTERVAL:
        return None
    chance = np.random.default_rng(0)
    totals = np.array([chance.choice(counts, len(counts)).sum(axis=0) for _ in range(_RESAMPLES)])
    low, high = np.quantile(totals[:, 0] / np.maximum(1, totals[:, 1]), (0.025, 0.975))
    return float(low), float(high)


def percent(share: float) -> str:
    return f"{share:.2%}" if share < 0.1 else f"{share:.1%}"


def seconds(value: float) -> str:
    return f"{value:,.2f}" if value < 10 else f"{value:,.0f}"


def dollars(value: float) -> str:
    return f"${value:,.3f}" if value < 0.1 else f"${value:,.2f}"


def table(labels: list[str], figures: list[dict[str, Any]]) -> Iterator[list[str]]:
    """The first row is the header."""

    def row(title: str, key: str, shown: Callable[[Any], str] = "{:,}".format) -> list[str]:
        return [title, *(_UNKNOWN if one[key] is None else shown(one[key]) for one in figures)]

    yield ["", *labels]
    yield row("Pages", "pages")
    yield row("Character error", "cer", percent)
    yield row("  95% interval", "cer_interval", lambda ends: " to ".join(map(percent, ends)))
    yield row("  Of the median page", "median_cer", percent)
    yield row("  Of unflagged pages", "unflagged_cer", percent)
    yield row("Word error", "wer", percent)
    yield row("  In any order", "unordered_wer", percent)
    yield row(f"Bad pages (over {BAD_PAGE:.0%} wrong)", "bad_pages")
    yield row("  Caught by a flag", "bad_pages_flagged")
    yield ["Other pages flagged", *(f"{one['flagged_pages'] - one['bad_pages_flagged']:,}" for one in figures)]
    yield row("Seconds a page", "seconds_per_page", seconds)
    yield row("Cost of 1,000 pages", "usd_per_1000_pages", dollars)


def headline(page: ScoredPage) -> str:
    verdict = f"{page.status} ({', '.join(page.reasons)})" if page.flagged else "not flagged"
    order = ", mostly in the order of its words" if page.errors.unordered_wer < page.errors.wer / 2 else ""
    return f"{page.name} page {page.page}: {percent(page.errors.cer)} wrong{order}; {verdict}"
