"""Many small calls to AWS at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_threads(function: Callable[[T], R], items: Iterable[T], at_once: int = 16) -> list[R]:
    with ThreadPoolExecutor(at_once) as threads:
        return list(threads.map(function, items))
