"""The one step that gives a page its status, whichever engine read it."""

from collections import Counter

from pagefleet.ocr.engines.base import Reading
from pagefleet.ocr.image.line_alignment import with_lines
from pagefleet.ocr.image.rendered_page import reasons_at
from pagefleet.ocr.risk import estimate_risk
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PICTURE_LABELS, PageResult, PageStatus, Verification
from pagefleet.text.letters import letter_width

# A result without boxes is flagged if it has less than this fraction of the letters that the printed lines could hold,
# and lacks at least this many. The limits are loose, since such a model leaves out headers and footers.
_MIN_FRACTION_READ, _MIN_MISSING_LETTERS = 0.4, 150


def judge(number: int, model: str, reading: Reading) -> PageResult:
    text = "\n\n".join(block.text for block in reading.blocks if block.text)
    (status, reasons), check = _status(reading, text), reading.check
    page = PageResult(
        page=number,
        status=status,
        reasons=reasons,
        text=text,
        blocks=[with_lines(block, reading.rendered.ink) for block in reading.blocks],
        width=reading.rendered.width,
        height=reading.rendered.height,
        rotation=reading.rendered.rotation,
        model=model,
        verification=check and Verification(mode=check.mode, coverage=round(check.coverage, 3)),
        risk=estimate_risk(reading, status, reasons),
        diagnostics={**reading.diagnostics, "ink": round(reading.rendered.ink.coverage, 5)},
    )
    if text and not any(block.bbox for block in page.blocks):
        page.diagnostics["boxes"] = False
    if page.flagged and reading.evidence:
        page.diagnostics |= reading.evidence()
    return page


def _status(reading: Reading, text: str) -> tuple[PageStatus, list[Reason]]:
    if reading.rendered.blank:
        return "blank", []
    warnings = [*reading.warnings, *_text_over_no_ink(reading), *_repeated_blocks(reading)]
    if reading.rendered.damaged:
        message = "The scan's data is damaged, so part of the page may be missing. Get a fresh copy of the file."
        warnings.append(Reason(code="damaged_scan", message=message))
    if reading.failure:
        return "failed", [reading.failure, *warnings]
    if reading.cut_off:
        return "truncated", [reading.cut_off, *warnings]
    if text:
        warnings += _ink_without_text(reading)
    else:
        message = "The page has ink, but no text was read. Look at it: it may be a picture, or too poor a scan."
        warnings.append(Reason(code="no_text", message=message))
    return ("suspect" if warnings else "ok"), warnings


def _text_over_no_ink(reading: Reading) -> list[Reason]:
    page = reading.rendered
    boxes = [
        box for block in reading.blocks if (box := block.bbox) and not page.ink.could_hold(box, _letters(block.text))
    ]
    without_box = sum(_letters(block.text) for block in reading.blocks if block.bbox is None)
    if not page.ink.could_hold(whole_page := (0, 0, page.width, page.height), without_box):
        boxes.append(whole_page)
    message = "Text was read where the page has little or no ink, {where}. It may be invented, so check the scan."
    return reasons_at("text_over_no_ink", message, boxes, page)


def _letters(text: str) -> int:
    """Punctuation is not counted, since dots and rules may be too fine to be found as ink."""
    return sum(map(str.isalnum, text)) or bool(text)


def _repeated_blocks(reading: Reading) -> list[Reason]:
    copies = Counter((block.bbox, block.text) for block in reading.blocks if block.text)
    boxes = [box for (box, _), count in copies.items() if box and count > 1]
    message = "The same block was read more than once, {where}. Remove the copies, or redo the page with another model."
    return reasons_at("repeated_block", message, boxes, reading.rendered)


def _ink_without_text(reading: Reading) -> list[Reason]:
    if any(block.text and block.bbox is None for block in reading.blocks):
        return _too_little_text(reading)  # Text without a bounding box could belong to any of the ink.
    covers = [block.bbox for block in reading.blocks if block.bbox and (block.text or block.label in PICTURE_LABELS)]
    message = "There is print that no block covers, {where}. Check the scan there for text that was skipped."
    return reasons_at("ink_not_read", message, reading.rendered.ink.lines_outside(covers), reading.rendered)


def _too_little_text(reading: Reading) -> list[Reason]:
    ink = reading.rendered.ink
    capacity = sum(x1 - x0 for x0, _, x1, _ in ink.lines_outside([])) / ink.letter_height
    read = sum(letter_width(letter) for block in reading.blocks for letter in block.text + (block.description or ""))
    if capacity - read < _MIN_MISSING_LETTERS or read >= _MIN_FRACTION_READ * capacity:
        return []
    message = (
        "The page has far more print than the text that was read. This model gives no bounding boxes, so check the "
        "whole page for skipped text, or redo it with another model."
    )
    return [Reason(code="ink_not_read", message=message)]
