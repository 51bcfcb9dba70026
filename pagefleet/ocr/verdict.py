"""The one step that gives a page its status, whichever engine read it."""

from collections import Counter

from pagefleet.ocr.engines.base import Reading
from pagefleet.ocr.image.line_places import with_lines
from pagefleet.ocr.image.rendered_page import at_places
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PICTURE_LABELS, PageResult, PageStatus
from pagefleet.text.letters import letter_width

# Of the letters that the lines of print have room for. A model without boxes leaves out headers and footers.
_LEAST_SHARE_READ, _FEWEST_LETTERS_TO_MISS = 0.4, 150


def judge(number: int, model: str, reading: Reading) -> PageResult:
    text = "\n\n".join(block.text for block in reading.blocks if block.text)
    status, reasons = _status(reading, text)
    page = PageResult(
        page=number,
        status=status,
        reasons=reasons,
        text=text,
        blocks=[with_lines(block, reading.sheet.ink) for block in reading.blocks],
        width=reading.sheet.width,
        height=reading.sheet.height,
        rotation=reading.sheet.rotation,
        model=model,
        diagnostics={**reading.diagnostics, "ink": round(reading.sheet.ink.share, 5)},
    )
    if text and not any(block.bbox for block in page.blocks):
        page.diagnostics["boxes"] = False
    if page.flagged and reading.evidence:
        page.diagnostics |= reading.evidence()
    return page


def _status(reading: Reading, text: str) -> tuple[PageStatus, list[Reason]]:
    if reading.sheet.blank:
        return "blank", []
    doubts = [*reading.doubts, *_text_over_no_ink(reading), *_repeated_blocks(reading)]
    if reading.sheet.damaged:
        message = "The scan's data is damaged, so part of the page may be missing. Get a fresh copy of the file."
        doubts.append(Reason(code="damaged_scan", message=message))
    if reading.failure:
        return "failed", [reading.failure, *doubts]
    if reading.cut_off:
        return "truncated", [reading.cut_off, *doubts]
    if text:
        doubts += _ink_without_text(reading)
    else:
        message = "The page has ink, but no text was read. Look at it: it may be a picture, or too poor a scan."
        doubts.append(Reason(code="no_text", message=message))
    return ("suspect" if doubts else "ok"), doubts


def _text_over_no_ink(reading: Reading) -> list[Reason]:
    ink = reading.sheet.ink
    places = [
        block.bbox for block in reading.blocks if block.bbox and not ink.could_hold(block.bbox, _letters(block.text))
    ]
    unplaced = sum(_letters(block.text) for block in reading.blocks if block.bbox is None)
    if not ink.could_hold(whole := (0, 0, reading.sheet.width, reading.sheet.height), unplaced):
        places.append(whole)
    message = "Text was read where the page has no ink, or far too little, {place}. It may be invented."
    return at_places("text_over_no_ink", message, places, reading.sheet)


def _letters(text: str) -> int:
    """Dots and rules may be too fine to leave marks."""
    return sum(map(str.isalnum, text)) or bool(text)


def _repeated_blocks(reading: Reading) -> list[Reason]:
    copies = Counter((block.bbox, block.text) for block in reading.blocks if block.text)
    places = [box for (box, _), count in copies.items() if box and count > 1]
    return at_places("repeated_block", "The same block was read more than once, {place}.", places, reading.sheet)


def _ink_without_text(reading: Reading) -> list[Reason]:
    if any(block.text and block.bbox is None for block in reading.blocks):
        return _too_little_text(reading)  # Text without a place could be the text of any ink.
    covers = [block.bbox for block in reading.blocks if block.bbox and (block.text or block.label in PICTURE_LABELS)]
    message = "There is print that no block covers, {place}. Some text may have been skipped."
    return at_places("ink_not_read", message, reading.sheet.ink.lines_outside(covers), reading.sheet)


def _too_little_text(reading: Reading) -> list[Reason]:
    ink = reading.sheet.ink
    room = sum(x1 - x0 for x0, _, x1, _ in ink.lines_outside([])) / ink.letter_height
    read = sum(letter_width(letter) for block in reading.blocks for letter in block.text + (block.description or ""))
    if room - read < _FEWEST_LETTERS_TO_MISS or read >= _LEAST_SHARE_READ * room:
        return []
    message = "The page has far more print than text was read. The model gives no boxes, so where is not known."
    return [Reason(code="ink_not_read", message=message)]
