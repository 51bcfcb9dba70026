"""Threads in virtual time. Each is a greenlet that runs until it sleeps, so the same inputs give the same run."""

import heapq
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

from greenlet import GreenletExit, getcurrent, greenlet

T = TypeVar("T")


class Scheduler:
    """Its threads run only while the code that made it sleeps or waits."""

    def __init__(self, now: float = 0, on_switch: Callable[[], None] = lambda: None) -> None:
        self.now = now
        self.owner: Any = None
        """Whatever the running thread belongs to. A new thread inherits it."""
        self._on_switch, self._main, self._order = on_switch, getcurrent(), count()
        self._due: list[tuple[float, int, greenlet, object]] = []
        self._threads: dict[greenlet, None] = {}

    def spawn(self, function: Callable[[], object]) -> None:
        def run() -> None:
            try:
                function()
            finally:
                del self._threads[thread]

        self._threads[thread := greenlet(run, self._main)] = None
        self._wake(thread, self.owner)

    def sleep(self, seconds: float) -> None:
        self._wake(getcurrent(), self.owner, seconds)
        self._suspend()

    def wait(self, future: Future[Any]) -> None:
        if not future.done():
            thread, owner = getcurrent(), self.owner
            future.add_done_callback(lambda _: self._wake(thread, owner))
            self._suspend()

    def close(self) -> None:
        """Ends the threads that are left, each at the place where it sleeps."""
        while started := [thread for thread in self._threads if thread]:
            for thread in started:
                with suppress(GreenletExit):
                    thread.throw()

    def _wake(self, thread: greenlet, owner: object, seconds: float = 0) -> None:
        heapq.heappush(self._due, (self.now + seconds, next(self._order), thread, owner))

    def _suspend(self) -> None:
        if getcurrent() is not self._main:
            self._main.switch()
            return
        while True:
            self.now, _, thread, self.owner = heapq.heappop(self._due)
            self._on_switch()
            if thread is self._main:
                return
            thread.switch()


class _Future(Future[T]):
    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self._scheduler = scheduler

    def result(self, timeout: float | None = None) -> T:
        self._scheduler.wait(self)
        return super().result()


class ThreadPool(Executor):
    """Replaces ThreadPoolExecutor."""

    def __init__(self, scheduler: Scheduler, threads: int) -> None:
        self._scheduler, self._free = scheduler, threads
        self._waiting: deque[tuple[Future[Any], Callable[[], object]]] = deque()
        self._unfinished: dict[Future[Any], None] = {}

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        self._unfinished[future := _Future[T](self._scheduler)] = None
        self._waiting.append((future, partial(function, *arguments, **keywords)))
        if self._free:
            self._free -= 1
            self._scheduler.spawn(self._work)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        while self._unfinished:
            self._scheduler.wait(next(iter(self._unfinished)))

    def _work(self) -> None:
        while self._waiting:
            future, task = self._waiting.popleft()
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(task())
            except GreenletExit:
                raise
            except BaseException as error:  # noqa: BLE001 - as in a real pool, it is raised where the result is taken
                future.set_exception(error)
            finally:
                del self._unfinished[future]
        self._free += 1
