"""An engine whose model runs in the pool's processes, one copy in each."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version

from pagefleet.ocr.engines.base import Reading
from pagefleet.ocr.pool import ProcessPool
from pagefleet.schemas.results import Settings


@dataclass
class EmbeddedEngine:
    read_page: Callable[[bytes], Reading]
    """A module-level function, or a partial of one, so that it can be pickled for a pool process."""
    revision: str
    pool: ProcessPool
    page_seconds: int

    @property
    def identity(self) -> dict[str, object]:
        return {"model_revision": f"{self.revision}, pagefleet {version('pagefleet')}"}

    async def read(self, page_file: bytes, settings: Settings) -> Reading:
        return await self.pool.run(self.read_page, page_file, seconds=self.page_seconds)
