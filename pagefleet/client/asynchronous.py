"""`pagefleet.AsyncClient`: the methods of `Client`, each run in a thread."""

# ruff: noqa: ASYNC109 - `timeout` is `Client`'s argument, and its error says why the job is waiting.

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, overload

from pagefleet.client import Client, Waited
from pagefleet.client.arguments import check_on_poll
from pagefleet.schemas.jobs import JobView

P = ParamSpec("P")
T = TypeVar("T")
_REQUESTS_AT_ONCE = 32


def _awaitable(
    method: Callable[Concatenate[Client, P], T],
) -> "Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]":
    @wraps(method)
    async def call(self: "AsyncClient", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await self._in_thread(partial(method, self._client, *arguments, **keywords))

    return call


def _iterable(
    method: Callable[Concatenate[Client, P], Iterator[T]],
) -> "Callable[Concatenate[AsyncClient, P], AsyncIterator[T]]":
    @wraps(method)
    async def iterate(self: "AsyncClient", /, *arguments: P.args, **keywords: P.kwargs) -> AsyncIterator[T]:
        items = method(self._client, *arguments, **keywords)
        while (item := await self._in_thread(lambda: next(items, None))) is not None:
            yield item

    return iterate


class AsyncClient:
    """The same methods, arguments and errors as `Client`, for asyncio.

    A request takes one of the client's own threads, and a wait takes none between its polls. Cancelling a task ends a
    wait at once, but a request that has begun is completed.
    """

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self._client = Client(url, key)
        self._threads = ThreadPoolExecutor(_REQUESTS_AT_ONCE, thread_name_prefix="pagefleet")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        self._client.close()

    submit = _awaitable(Client.submit)
    job = _awaitable(Client.job)
    jobs = _iterable(Client.jobs)
    result = _awaitable(Client.result)
    download = _awaitable(Client.download)
    cancel = _awaitable(Client.cancel)
    redo = _awaitable(Client.redo)
    export = _awaitable(Client.export)
    page = _awaitable(Client.page)
    review = _awaitable(Client.review)
    correct = _awaitable(Client.correct)
    accept = _awaitable(Client.accept)
    withdraw = _awaitable(Client.withdraw)
    delete = _awaitable(Client.delete)
    erase = _awaitable(Client.erase)
    start_batch = _awaitable(Client.start_batch)
    batch = _awaitable(Client.batch)
    batches = _awaitable(Client.batches)
    pause_batch = _awaitable(Client.pause_batch)
    resume_batch = _awaitable(Client.resume_batch)
    cancel_batch = _awaitable(Client.cancel_batch)
    redo_batch = _awaitable(Client.redo_batch)
    export_batch = _awaitable(Client.export_batch)
    delete_batch = _awaitable(Client.delete_batch)

    @overload
    async def wait(
        self, job: Waited, *, timeout: float = ..., on_poll: Callable[[Waited], object] | None = ...
    ) -> Waited: ...

    @overload
    async def wait(
        self, job: str, *, timeout: float = ..., on_poll: Callable[[JobView], object] | None = ...
    ) -> JobView: ...

    async def wait(self, job: Any, *, timeout: float = 3600, on_poll: Callable[[Any], object] | None = None) -> Any:
        """As `Client.wait`. `on_poll` is a plain function, and is called on the event loop."""
        check_on_poll(on_poll)
        polled: list[object] = []
        steps = self._client._poller.steps(job, timeout, polled.append)
        while True:
            try:
                step = await self._in_thread(partial(next, steps))
            finally:
                if on_poll and polled:
                    on_poll(polled[0])
                polled.clear()
            if not isinstance(step, int | float):
                return step
            await asyncio.sleep(step)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._threads.submit(work))
