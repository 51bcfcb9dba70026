"""A page's risk: an estimate of the share of its text that is wrong or missing. docs/verification.md has its fit."""

from collections import Counter

from pagefleet.ocr.engines.base import Reading
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import RISK_BY_STATUS, PageStatus
from pagefleet.text.letters import letter_width

# These were fitted on the tuning half of `make bench-verify`.
_ERROR_PER_DOUBT = 1.5  # Doubt is one minus the engine's mean confidence.
_LINE_PITCH = 2  # In letter heights. It says how many lines a smudge may hide.
# These are guesses, for what cannot be measured.
_UNKNOWN_ERROR = 0.02  # Of text that has neither a confidence nor a second reading.
_LEAST_IF_FLAGGED = 0.005
_LEAST_BY_CODE = {"cut_off": 0.1, "loop": 0.1, "damaged_scan": 0.1, "damaged_prompt": 0.1, "sideways": 0.1}
_UNREAD_PRINT_CODES = ("ink_not_read", "lines_unread", "smudged")


def estimate_risk(reading: Reading, status: PageStatus, reasons: list[Reason]) -> float:
    read = sum(_width(block.text) for block in reading.blocks)
    if status == "blank" or (status == "failed" and not read):
        return RISK_BY_STATUS[status]
    missing, invented = _missing(reading, reasons, read), _invented(reading, reasons)
    lost = (missing + invented) / max(1, read + missing)
    misread = _misread(reading) if read else 0
    if check := reading.check:
        lost = max(lost, check.disputed_share)
        misread = misread * (1 - check.coverage) + check.differing_share
    least = max((_LEAST_BY_CODE.get(reason.code, _LEAST_IF_FLAGGED) for reason in reasons), default=0)
    return round(min(1, max(least, lost + (1 - lost) * misread)), 4)


def _misread(reading: Reading) -> float:
    weighted = [(block.confidence, len(block.text)) for block in reading.blocks if block.confidence and block.text]
    if not weighted:
        return _UNKNOWN_ERROR
    confidence = sum(confidence * length for confidence, length in weighted) / sum(length for _, length in weighted)
    return min(1, _ERROR_PER_DOUBT * (1 - confidence))


def _missing(reading: Reading, reasons: list[Reason], read: float) -> float:
    """In letters, judged by the ink."""
    ink = reading.rendered.ink
    places = [place for reason in reasons if reason.code in _UNREAD_PRINT_CODES for place in reason.places or ()]
    is_short = any(reason.code in ("no_text", "ink_not_read") and not reason.places for reason in reasons)
    if is_short or reading.cut_off or reading.failure or any(reason.code == "loop" for reason in reasons):
        return max(0, _capacity(ink.lines_outside([]), ink.letter_height) - read)
    return _capacity(places, ink.letter_height)


def _capacity(places: list[Box], letter_height: float) -> float:
    lengths = ((x1 - x0) * max(1, (y1 - y0) / (_LINE_PITCH * letter_height)) for x0, y0, x1, y1 in places)
    return sum(lengths) / letter_height


def _invented(reading: Reading, reasons: list[Reason]) -> float:
    """In letters: text over no ink, and the extra copies of a block."""
    bare = {place for reason in reasons if reason.code == "text_over_no_ink" for place in reason.places or ()}
    whole_page = (0, 0, reading.rendered.width, reading.rendered.height)
    copies = Counter((block.bbox or whole_page, block.text) for block in reading.blocks)
    return sum(_width(text) * (count - (box not in bare)) for (box, text), count in copies.items())


def _width(text: str) -> float:
    return sum(map(letter_width, text))
