"""Fault injection. Every call that a function makes to AWS or RunPod passes through here."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, TypeVar

from botocore.exceptions import ClientError

from devstack.aws.functions import InvocationError

T = TypeVar("T")


class Crash(BaseException):
    """The function's process is killed: no handler catches this, and calls from its `finally` blocks fail too."""


class ThrottledError(ClientError):
    def __init__(self) -> None:
        super().__init__({"Error": {"Code": "ThrottlingException"}}, "")


@dataclass
class Invocation:
    function: str
    crashed: bool = False


class InOrder(Executor):
    """Replaces ThreadPoolExecutor and runs each task at once, so that a seed always gives the same run."""

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future = Future[T]()
        try:
            future.set_result(function(*arguments, **keywords))
        except Exception as error:  # noqa: BLE001
            future.set_exception(error)
        return future


class Faults:
    """Injects no faults. A subclass overrides the hooks for the faults that it wants."""

    def __init__(self) -> None:
        self.running: list[Invocation] = []
        self.calls, self.crashes = Counter[str](), Counter[str]()
        """How many calls each function made, and how often it crashed."""

    def deliveries(self) -> list[float]:
        """The delay in seconds of each copy of a message. An empty list loses the message."""
        return [0]

    def index_lags(self) -> bool:
        return False

    def short_poll_misses(self) -> bool:
        return False

    def is_throttled(self) -> bool:
        return False

    def crashes_after_write(self) -> bool:
        return False

    def thread_pool(self, threads: int) -> Executor:
        return InOrder(threads)

    def meanwhile(self) -> None:
        """Runs before each call that a function makes, so that a subclass can interleave other work."""

    def invoke(self, function: str, handler: Callable[[], T]) -> T:
        self.running.append(Invocation(function))
        try:
            return handler()
        except (Crash, ThrottledError) as error:
            raise InvocationError(function) from error
        finally:
            self.running.pop()

    def call(self, make_call: Callable[[], T], *, writes: bool, throttled: Callable[[], T]) -> T:
        if not self.running:
            return make_call()
        invocation = self.running[-1]
        if invocation.crashed:
            raise Crash
        self.meanwhile()
        self.calls[invocation.function] += 1
        if self.is_throttled():
            return throttled()
        answer = make_call()
        if writes and self.crashes_after_write():
            invocation.crashed = True
            self.crashes[invocation.function] += 1
            raise Crash
        return answer
