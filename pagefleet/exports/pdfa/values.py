"""Checking the values that are copied into a PDF/A."""

from decimal import Decimal
from typing import Any

from pagefleet.errors import PageError

# Well within the limits that ISO 19005-2 sets on integers and on real numbers.
_LARGEST, _DECIMALS = 2**30, 10


def require(conforms: bool) -> None:
    if not conforms:
        raise PageError("unsupported_format", "This page cannot conform to PDF/A as it is.")


def numbers(values: Any, count: int | None = None) -> list[Any]:
    """The items of an array, which must all be numbers. Integers stay integers."""
    items = list(values)
    require(count in (None, len(items)))
    require(all(type(item) in (int, Decimal) and abs(item) <= _LARGEST for item in items))
    return [item if isinstance(item, int) else round(item, _DECIMALS) for item in items]


def written(values: Any, count: int) -> str:
    """As operands in a content stream."""
    return " ".join(f"{Decimal(item):f}" for item in numbers(values, count))
