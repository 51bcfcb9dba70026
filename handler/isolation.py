"""A page that may have crashed a worker is read in isolation, so that the next crash has only one possible cause."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager


class LockTimeoutError(Exception):
    """The lock was not free in time."""


class IsolationLock:
    """Pages share it, except for a page in isolation, which holds it exclusively."""

    def __init__(self) -> None:
        self._entry = asyncio.Lock()  # First come, first served, so neither kind starves.
        self._readers = 0
        self._empty = asyncio.Event()
        self._empty.set()

    @asynccontextmanager
    async def hold(self, *, exclusive: bool, within: float) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(within):
                    await held.enter_async_context(self._exclusive() if exclusive else self._shared())
            except TimeoutError:
                raise LockTimeoutError from None
            yield

    @asynccontextmanager
    async def _shared(self) -> AsyncIterator[None]:
        async with self._entry:
            self._readers += 1
            self._empty.clear()
        try:
            yield
        finally:
            self._readers -= 1
            if not self._readers:
                self._empty.set()

    @asynccontextmanager
    async def _exclusive(self) -> AsyncIterator[None]:
        async with self._entry:
            await self._empty.wait()
            yield
