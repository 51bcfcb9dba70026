"""Scheduling the second reader in the pool, so that it works while the model generates."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.verify.check import Check, check_again, check_fully, check_quickly
from pagefleet.ocr.verify.second_reader import read_every_line
from pagefleet.schemas.results import Block

_MAX_SECONDS = 300  # For each step. A newspaper page takes about a minute.


class Verifier:
    """Shared by all the pages in flight."""

    def __init__(self, pool: ProcessPool, dpi: int, page_seconds: float) -> None:
        self.pool, self.dpi, self.seconds = pool, dpi, min(page_seconds, _MAX_SECONDS)
        # The other half renders pages and makes the quick checks, so that the GPU does not wait.
        self.spare_processes = asyncio.Semaphore(max(1, pool.size // 2))

    @contextmanager
    def verifying(self, page_file: bytes, mode: str) -> Iterator["PageVerification"]:
        verification = PageVerification(self, page_file, mode)
        try:
            yield verification
        finally:
            verification.stop()


class PageVerification:
    """Its checks raise PageError if the second reader crashes or times out."""

    def __init__(self, verifier: Verifier, page_file: bytes, mode: str) -> None:
        self._verifier, self._page_file, self._mode = verifier, page_file, mode
        self._reading: asyncio.Task[list[FoundLine]] | None = None
        self._begun_at_rotation: int | None = None

    def start(self, page: RenderedPage) -> None:
        if self._mode in ("full", "auto"):
            self._reading = asyncio.create_task(self._read_in_turn(page))

    def stop(self) -> None:
        if self._reading and not self._reading.cancel() and not self._reading.cancelled():
            self._reading.exception()  # Otherwise asyncio logs a failure that nobody needed to see.

    async def check(self, page: RenderedPage, blocks: list[Block]) -> Check:
        """`page` may have been rotated since the start, if the model asked for that."""
        pool, seconds = self._verifier.pool, self._verifier.seconds
        if self._reading and self._begun_at_rotation == page.rotation:
            return await pool.run(check_fully, await self._reading, page, blocks, seconds=seconds)
        self.stop()
        if self._mode == "full":
            return await pool.run(check_fully, await self._read(page), page, blocks, seconds=seconds)
        return await pool.run(check_quickly, self._page_file, self._verifier.dpi, page, blocks, seconds=seconds)

    async def check_again(self, check: Check, page: RenderedPage, reread: dict[int, Block]) -> Check:
        return await self._verifier.pool.run(check_again, check, page, reread, seconds=self._verifier.seconds)

    async def _read_in_turn(self, page: RenderedPage) -> list[FoundLine]:
        if self._mode == "full":
            return await self._read(page)
        async with self._verifier.spare_processes:
            return await self._read(page)

    async def _read(self, page: RenderedPage) -> list[FoundLine]:
        self._begun_at_rotation = page.rotation
        arguments = self._page_file, self._verifier.dpi, page
        return await self._verifier.pool.run(read_every_line, *arguments, seconds=self._verifier.seconds)
