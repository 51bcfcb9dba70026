"""The scans in a review page. They share a budget, worst page first, so that the file can still be mailed."""

import base64
import time

from pagefleet.errors import PageError, PagefleetError
from pagefleet.exports.material import Material
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult

_BUDGET_BYTES = 10 * 2**20
_SECONDS = 300
# The longer side in pixels and the quality, after the bytes that each remaining page must have for them.
_SIZES = ((110_000, 1600, 50), (45_000, 1200, 35), (0, 900, 25))


class Scans:
    def __init__(self, material: Material, count: int) -> None:
        self._source, self._files = material.source, material.document.files
        self._bytes_left, self._pages_left, self._stop_at = _BUDGET_BYTES, count, time.monotonic() + _SECONDS
        if material.allowance:  # The other half is for the text of the pages that then get no scan.
            self._stop_at = min(self._stop_at, time.monotonic() + material.allowance.seconds_left / 2)
        self._left_out = 0
        self._too_large: dict[int, str] = {}
        self._refusal: Reason | None = None

    def of(self, page: PageResult) -> str | None:
        """A data URL."""
        share, self._pages_left = self._bytes_left / self._pages_left, self._pages_left - 1
        if self._refusal or self._bytes_left <= 0 or time.monotonic() > self._stop_at:
            self._left_out += 1
            return None
        # A flagged page is there to be read, whatever that leaves for the others.
        side, quality = next(size[1:] for size in _SIZES if max(share, page.flagged * _SIZES[1][0]) >= size[0])
        try:
            picture = self._source().picture(page.page, page.rotation, side, quality)
        except PageError as error:
            if error.code == "too_large" and page.status != "failed":
                self._too_large[page.page] = error.message
            return None
        except PagefleetError as error:
            if FILE_NAMES["html"] in self._files:  # The page that is already there has its scans.
                raise
            self._refusal = error.reason
            return None
        self._bytes_left -= len(picture)
        return "data:image/webp;base64," + base64.b64encode(picture).decode()

    def note(self) -> Reason | None:
        if self._refusal:
            return Reason(code=self._refusal.code, message=f"The review page lacks scans. {self._refusal.message}")
        notes = [f"Page {number} has no scan. {why}" for number, why in sorted(self._too_large.items())[:3]]
        if self._left_out:
            notes.append(f"The scans of the {self._left_out:,} soundest pages were left out, to save room or time.")
        return Reason(code="scans_left_out", message=" ".join(notes)) if notes else None
