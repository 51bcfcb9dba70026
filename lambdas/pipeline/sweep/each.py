"""Working through a list until the time is up. What is left is still there for the next sweep."""

import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

from lambdas.pipeline.common.threads import in_threads
from lambdas.services import logger

T = TypeVar("T")
_AT_ONCE = 10


def check_each(items: Iterable[T], check: Callable[[T], object], stop_at: float) -> bool:
    """Returns whether all were checked. One that fails stops no other."""

    def guarded(item: T) -> bool:
        try:
            check(item)
        except Exception:
            logger.exception("A check failed and will be made again")
            return False
        return True

    remaining, all_checked = iter(items), True
    while some := list(islice(remaining, _AT_ONCE)):
        if time.monotonic() > stop_at:
            return False
        all_checked &= all(in_threads(guarded, some))
    return all_checked
