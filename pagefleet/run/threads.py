"""Blocking work on a result folder, from the event loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import anyio

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def in_thread(function: Callable[[*Arguments], T], *args: *Arguments) -> T:
    """A cancelled caller waits for the thread, so that it releases no lock or folder that the thread still uses."""
    work = asyncio.create_task(asyncio.to_thread(function, *args))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):  # A Reader's cancellation would interrupt every further wait too.
            await asyncio.gather(work, return_exceptions=True)
        raise
