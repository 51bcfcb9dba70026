"""Estimates with 95% confidence intervals, from a simple random sample of files."""

import math
import statistics
from collections.abc import Sequence

from pagefleet.schemas.batches import Interval

_Z = statistics.NormalDist().inv_cdf(0.975)
_SKEW = 2  # Chosen so that the interval holds for log-normal page counts with a sigma of 1.
_WIDEST_MARGIN = 5


def total_of(values: Sequence[float], population: int) -> Interval:
    """An archive has many short files and a few long ones, so the interval is worked out on a log scale.

    A sample that misses the long files also has too small a spread. The upper margin is widened for that.
    """
    seen, unseen = sum(values), population - len(values)
    if unseen <= 0 or not seen:
        return Interval(estimate=seen, low=seen, high=seen)
    count, mean = len(values), statistics.fmean(values)
    spread = statistics.stdev(values) / mean if count > 1 else 1
    # Files that are all alike still leave room for one in `count` that is not.
    margin = _t(count) * max(spread / math.sqrt(count), 1 / count) * math.sqrt(population / unseen)
    below, above = (math.exp(min(one, _WIDEST_MARGIN)) for one in (margin, margin * (1 + _SKEW / math.sqrt(count))))
    rest = mean * unseen
    return Interval(estimate=seen + rest, low=seen + rest / below, high=seen + rest * above)


def share_of(parts: Sequence[int], wholes: Sequence[int], population: int) -> Interval:
    """Wilson's interval with Kish's effective sample size, as if a file's pages were all flagged or none.

    The sample's own variance is no guide, since it is smallest just when the badly scanned files were missed.
    """
    count, pages = sum(whole > 0 for whole in wholes), sum(wholes)
    if not pages:
        return Interval(estimate=0, low=0, high=1)
    share, unseen = sum(parts) / pages, 1 - len(wholes) / population
    if unseen <= 0:
        return Interval(estimate=share, low=share, high=share)
    size = pages**2 / sum(whole**2 for whole in wholes) / unseen
    weight = _t(count) ** 2 / size
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Interval(estimate=share, low=max(0, centre - margin), high=min(1, centre + margin))


def _t(count: int) -> float:
    """Student's quantile, by the Cornish-Fisher expansion. It is within 1% from three files on."""
    freedom = max(1, count - 1)
    return _Z + 2.372 / freedom + 2.822 / freedom**2 + 2.556 / freedom**3 + 1.59 / freedom**4
