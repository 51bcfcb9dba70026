"""A bucket sort of a batch's flagged pages, in the work bucket, since millions of them do not fit in memory.

Each step that lists files stores one chunk for each rank that their pages have. The ledger is in the order of names, so
reading the chunks by rank, and then by age, gives the pages worst first. A step that is run again stores the same
chunks under the same keys.
"""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator

from lambdas.model.batch import Batch, SortedPages
from lambdas.pipeline.common.threads import in_threads
from lambdas.stores.files import Files
from pagefleet.cloud.names import REPORTS
from pagefleet.errors import DocumentError
from pagefleet.exports.report.records import FlaggedPage

_LARGEST_CHUNK = 2**30  # Never reached: a chunk holds no more than the step that stored it held in memory.


class PageSorter:
    def __init__(self, files: Files, batch: Batch, state: SortedPages) -> None:
        self._files, self._batch, self._state = files, batch, state
        self._unsaved = defaultdict[int, bytearray](bytearray)
        self.unsaved_bytes = 0

    def add(self, pages: Iterable[FlaggedPage]) -> None:
        for page in pages:
            line = page.model_dump_json().encode() + b"\n"
            self._unsaved[page.rank] += line
            self.unsaved_bytes += len(line)

    def save(self) -> None:
        chunks = self._state.chunks

        def put(rank: int) -> None:
            self._files.put_work(self._key(rank, chunks.get(rank, 0)), bytes(self._unsaved[rank]))

        in_threads(put, self._unsaved)
        chunks.update({rank: chunks.get(rank, 0) + 1 for rank in self._unsaved})
        self._unsaved.clear()
        self.unsaved_bytes = 0

    def take_worst(self) -> Iterator[FlaggedPage]:
        """The pages of the next chunk. Raises DocumentError if it has expired, and the next call then skips it."""
        state, rank = self._state, min(self._state.chunks)
        content = self._files.get_work(self._key(rank, state.taken), _LARGEST_CHUNK)
        state.taken += 1
        if state.taken == state.chunks[rank]:
            state.taken = 0
            del state.chunks[rank]
        if content is None:
            message = (
                "The report outlasted work_days, and lacks some flagged pages. Raise it, and start the batch again."
            )
            raise DocumentError("working_file_expired", message)
        return map(FlaggedPage.model_validate_json, io.BytesIO(content))

    def _key(self, rank: int, number: int) -> str:
        return f"{REPORTS}{self._batch.id}/{self._batch.run}/flagged/{rank}/{number}"
