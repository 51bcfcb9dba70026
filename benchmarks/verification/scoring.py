"""A page's true error, by the corpus's own scorer, and how well an estimate of it ranks pages."""

import runpy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.verification.corpus import Scan
from pagefleet.schemas.results import MARGIN_LABELS, PageResult


def true_error(scan: Scan, page: PageResult, corpus: Path) -> float:
    """The character error rate, with or without the page's header and footer, whichever is lower."""
    truths = [
        "\n".join(line.text for one in scan.corrected().paragraphs if one.label not in left_out for line in one.lines)
        for left_out in ((), MARGIN_LABELS)
    ]
    return min(float(_scorer(corpus)["error_rate"](truth.replace("¬", "-"), page.text)) for truth in truths)


def rank_correlation(estimates: list[float], errors: list[float]) -> float:
    """Spearman's."""
    return float(np.corrcoef(_ranks(estimates), _ranks(errors))[0, 1])


def _ranks(values: list[float]) -> NDArray[np.intp]:
    """Doubled. Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")


@cache
def _scorer(corpus: Path) -> dict[str, Any]:
    return runpy.run_path(str(corpus / "score.py"))
