"""Shared by the engines that detect and recognise single lines: it builds their blocks and their warnings."""

from dataclasses import replace

import numpy as np
from PIL import Image

from pagefleet.ocr.engines.base import Reading
from pagefleet.ocr.image.foreign_words import foreign_word_warnings
from pagefleet.ocr.image.rendered_page import RenderedPage, reasons_at
from pagefleet.ocr.image.smudges import find_smudges
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.regions import find_regions
from pagefleet.ocr.regions.blocks import with_regions
from pagefleet.ocr.regions.formulas import has_unread_symbol
from pagefleet.ocr.regions.pictures import is_piece_of_drawing
from pagefleet.ocr.regions.region import Region, is_mostly_in, lines_outside
from pagefleet.ocr.regions.signatures import printed_label, without_signatures
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PICTURE_LABELS
from pagefleet.text.layout import lines_to_blocks
from pagefleet.text.layout.curl import rows_are_ambiguous
from pagefleet.text.layout.lines import Line, Quad, box_around, deskew

_MIN_LINE_SCORE = 0.5  # RapidOCR's default `text_score`. A line below it is dropped.
# These were chosen for paddle, on seven real scans degraded by benchmarks/degraded.py. docs/performance.md gives the
# flag rates on six other scans. They have not been measured for docTR.
_MIN_PAGE_SCORE = 0.965  # Clean pages score 0.97 or more, and those with a tenth of their characters wrong under 0.9.
_POOR_LINE_SCORE = 0.8
_MAX_POOR_AREA = 0.06  # As a fraction of the area of all lines.


def reading_from_lines(image: Image.Image, rendered: RenderedPage, found: list[FoundLine], device: str) -> Reading:
    def on_page(quad: Quad) -> Quad:
        return [(min(max(x, 0), rendered.width), min(max(y, 0), rendered.height)) for x, y in quad]

    lines = deskew(
        [on_page(line.quad) for line in found],
        [line.text for line in found],
        [line.score for line in found],
        [[on_page(word) for word in line.words] for line in found],
    )
    regions = find_regions(image, lines, rendered.ink.letter_height)
    not_print = _not_print(regions, lines)
    found = [one for one, line in zip(found, lines, strict=True) if id(line) not in not_print]
    lines = [line for line in lines if id(line) not in not_print]
    rendered = replace(rendered, ink=without_signatures(rendered.ink, regions))
    kept = [line for line in lines if line.score >= _MIN_LINE_SCORE and line.text]
    printed = [line for line in found if line.score >= _MIN_LINE_SCORE or rendered.ink.has_print(box_around(line.quad))]
    scores = [score for line in printed for letter, score in zip(line.text, line.scores, strict=True) if letter != " "]
    confidence = round(sum(scores) / len(scores), 4) if kept else None
    blocks = lines_to_blocks(lines_outside(regions, kept), rendered.height)
    warnings = _warnings(image, rendered, lines, regions, confidence) if confidence else []
    if not any(warning.code == "low_confidence" for warning in warnings):
        prose = {id(line) for line in lines_outside(regions, lines)}
        in_prose = [one for one, line in zip(found, lines, strict=True) if id(line) in prose]
        warnings += foreign_word_warnings(image, rendered, in_prose)
    return Reading(
        rendered,
        blocks=with_regions(blocks, [_with_kept_lines(region) for region in regions], image),
        warnings=warnings + _unread_in_regions(image, rendered, regions, kept),
        diagnostics={
            "lines": len(kept),
            "lines_unread": len(lines) - len(kept),
            "confidence": confidence,
            "device": device,
        },
    )


def _not_print(regions: list[Region], lines: list[Line]) -> set[int]:
    """The ids of the lines that are signatures or pieces of drawings. They do not show how well the page was read."""
    ids = {
        id(line)
        for region in regions
        for line in region.lines
        if region.label == "Signature" or (region.label in PICTURE_LABELS and is_piece_of_drawing(line))
    }
    has_other_text = any(id(line) not in ids and line.score >= _MIN_LINE_SCORE for line in lines)
    return ids if has_other_text else set()


def _with_kept_lines(region: Region) -> Region:
    """Nothing warns of a misread signature, so a poor reading of one is left out."""
    lines = [line for line in region.lines if line.score >= _MIN_LINE_SCORE]
    if region.label == "Signature":
        lines = [line if line.score >= _POOR_LINE_SCORE else printed_label(line) for line in region.lines]
    return replace(region, lines=[line for line in lines if line.text])


def _unread_in_regions(
    image: Image.Image, rendered: RenderedPage, regions: list[Region], kept: list[Line]
) -> list[Reason]:
    """The verdict takes a block's whole box as read, and a symbol is too small a part of the page to flag it."""
    if not regions or not kept:
        return []
    unread = rendered.ink.lines_outside([line.bbox for line in kept])
    hidden = [box for box in unread if any(is_mostly_in(box, region.box) for region in regions)]
    message = "A picture or a stamp has print that was not read, {where}. Check the scan there."
    misread = [one.box for one in regions if one.label == "Equation" and has_unread_symbol(image, one, kept)]
    advice = "Part of an equation was read badly or not at all, {where}. Redo the page with a vision-language model."
    return reasons_at("ink_not_read", message, hidden, rendered) + reasons_at("lines_unread", advice, misread, rendered)


def _warnings(
    image: Image.Image, rendered: RenderedPage, lines: list[Line], regions: list[Region], confidence: float
) -> list[Reason]:
    good = [line for line in lines if line.score >= _POOR_LINE_SCORE]
    # A detection inside a picture, or on show-through, is not an unread line.
    poor = [line for line in lines if line.score < _POOR_LINE_SCORE and rendered.ink.has_print(line.bbox)]
    warnings = []
    if confidence < _MIN_PAGE_SCORE:
        message = f"The text was read with low confidence ({confidence:.2f}). Scan it again, or try another model."
        warnings.append(Reason(code="low_confidence", message=message, places=[line.bbox for line in poor] or None))
    elif sum(line.area for line in poor) > _MAX_POOR_AREA * sum(line.area for line in lines):
        message = f"{len(poor)} of {len(lines)} lines were read badly or not at all, {{where}}. Check the scan there."
        warnings += reasons_at("lines_unread", message, [line.bbox for line in poor], rendered)
    if 2 * sum(line.area for line in good if line.vertical) > sum(line.area for line in good):
        message = "Most lines are vertical, so their order may be wrong. Check it against the scan."
        warnings.append(Reason(code="sideways", message=message))
    if rows_are_ambiguous(good):
        message = "The page is curled, so a figure may be in the wrong row. Check the rows against the scan."
        warnings.append(Reason(code="curled", message=message))
    smudges = find_smudges(np.asarray(image.convert("L")), [line.bbox for line in good])
    # A chart's bar is as featureless as a blot.
    charts = [region.box for region in regions if region.label == "Figure"]
    smudges = [smudge for smudge in smudges if not any(is_mostly_in(smudge, chart) for chart in charts)]
    message = "A blot or a smear may hide some of the text, {where}. Check the scan there."
    return warnings + reasons_at("smudged", message, smudges, rendered)
