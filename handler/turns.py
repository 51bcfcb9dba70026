"""A page that may have killed a worker is read with no other beside it, so that the next death has one cause."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager


class NoTurnError(Exception):
    """The wait for a turn ran out."""


class Turns:
    def __init__(self) -> None:
        self._door = asyncio.Lock()  # First come, first served, so neither kind starves.
        self._inside = 0
        self._empty = asyncio.Event()
        self._empty.set()

    @asynccontextmanager
    async def take(self, *, alone: bool, within: float) -> AsyncIterator[None]:
        async with AsyncExitStack() as turn:
            try:
                async with asyncio.timeout(within):
                    await turn.enter_async_context(self._alone() if alone else self._shared())
            except TimeoutError:
                raise NoTurnError from None
            yield

    @asynccontextmanager
    async def _shared(self) -> AsyncIterator[None]:
        async with self._door:
            self._inside += 1
            self._empty.clear()
        try:
            yield
        finally:
            self._inside -= 1
            if not self._inside:
                self._empty.set()

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        async with self._door:
            await self._empty.wait()
            yield
