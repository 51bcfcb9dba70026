"""Many small calls to AWS at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_threads(function: Callable[[T], R], items: Iterable[T], at_once: int = 16) -> list[R]:
    """If one fails, all the others are still run before its exception is raised."""
    if len(items := list(items)) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(at_once) as threads:
        futures = [threads.submit(function, item) for item in items]
    return [future.result() for future in futures]
