"""The page images in a review page. They share a size budget, worst page first, so that the file can be emailed."""

import base64
import time

from pagefleet.errors import PageError, PagefleetError
from pagefleet.exports.inputs import ExportInput
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult

_BUDGET_BYTES = 10 * 2**20
_SECONDS = 300
# Each entry: the bytes that must be left for each remaining page, the longer side in pixels, and the WebP quality.
_SIZES = ((110_000, 1600, 50), (45_000, 1200, 35), (0, 900, 25))
# A flagged page is the one that gets zoomed into. A Lambda function is not asked for this size, to spare its memory.
_LARGEST = (400_000, 2600, 50)


class Thumbnails:
    def __init__(self, export: ExportInput, count: int) -> None:
        self._source, self._files = export.source, export.document.files
        self._bytes_left, self._pages_left, self._stop_at = _BUDGET_BYTES, count, time.monotonic() + _SECONDS
        if export.resources:  # The other half is for the text of the pages that then get no scan.
            self._stop_at = min(self._stop_at, time.monotonic() + export.resources.seconds_left / 2)
        self._flagged_sizes = _SIZES if export.resources else (_LARGEST, *_SIZES)
        self._left_out = 0
        self._too_large: dict[int, str] = {}
        self._source_error: Reason | None = None

    def of(self, page: PageResult) -> str | None:
        """The page's image as a data URL."""
        share, self._pages_left = self._bytes_left / self._pages_left, self._pages_left - 1
        if self._source_error or self._bytes_left <= 0 or time.monotonic() > self._stop_at:
            self._left_out += 1
            return None
        # A flagged page must be legible, even if that leaves less for the others.
        sizes, share = (self._flagged_sizes, max(share, _SIZES[1][0])) if page.flagged else (_SIZES, share)
        side, quality = next(size[1:] for size in sizes if share >= size[0])
        try:
            thumbnail = self._source().thumbnail(page.page, page.rotation, side, quality)
        except PageError as error:
            if error.code == "too_large" and page.status != "failed":
                self._too_large[page.page] = error.message
            return None
        except PagefleetError as error:
            if FILE_NAMES["html"] in self._files:  # Keep the existing review page, which has its scans.
                raise
            self._source_error = error.reason
            return None
        self._bytes_left -= len(thumbnail)
        return "data:image/webp;base64," + base64.b64encode(thumbnail).decode()

    def note(self) -> Reason | None:
        if error := self._source_error:
            return Reason(code=error.code, message=f"The review page lacks scans. {error.message}")
        notes = [f"Page {number} has no scan. {why}" for number, why in sorted(self._too_large.items())[:3]]
        if self._left_out:
            notes.append(f"The scans of the {self._left_out:,} least suspect pages were left out for size or time.")
        return Reason(code="scans_left_out", message=" ".join(notes)) if notes else None
