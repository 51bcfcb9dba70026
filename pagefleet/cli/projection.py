"""Printing what a batch's sample says of the whole batch."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pagefleet.schemas.batches import Interval, Projection

_LIMITS = {"gpu": "the GPU", "cpu": "the worker's CPU", "pages": "too few pages"}


def projection_lines(projection: "Projection") -> Iterator[str]:
    yield f"Files: {projection.files:,}, of which {projection.sampled:,} were read"
    yield f"Pages: {_span(projection.pages, '{:,.0f}'.format)}"
    yield f"Flagged pages: {_span(projection.flagged_share, '{:.1%}'.format)}"
    yield f"Time: {_span(projection.seconds, lambda seconds: str(timedelta(seconds=round(seconds))))}"
    yield f"Cost: {_span(projection.gpu_usd, '${:,.2f}'.format)} for the GPUs, and ${projection.aws_usd:,.2f} for AWS"
    if speed := projection.speed:
        boot = "" if speed.boot_seconds is None else f", after a boot of {speed.boot_seconds:.0f} s"
        yield f"Measured: {speed.pages_per_second:.3g} pages a second for each worker{boot}"
        yield f"Limit: {_LIMITS.get(speed.limit, speed.limit)}. {speed.advice}"
    yield "Assumptions:"
    yield from (f"  {assumption}" for assumption in projection.assumptions)


def _span(interval: "Interval", show: Callable[[float], str]) -> str:
    estimate, low, high = map(show, (interval.estimate, interval.low, interval.high))
    return estimate if low == high else f"{estimate} ({low} to {high})"
