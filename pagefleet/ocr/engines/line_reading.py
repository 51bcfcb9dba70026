"""What the engines that find and read single lines share: the blocks, and the doubts about them."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from pagefleet.ocr.engines.base import Reading
from pagefleet.ocr.image.rendered_page import RenderedPage, at_places
from pagefleet.ocr.image.smudges import find_smudges
from pagefleet.schemas.reasons import Reason
from pagefleet.text.layout import lines_to_blocks
from pagefleet.text.layout.lines import Line, Quad, box_around, straighten

_LEAST_SCORE = 0.5
# Sound pages score 0.97 or more, and those with a tenth of their characters wrong under 0.9.
_DOUBTFUL_SCORE = 0.965
_POOR_LINE_SCORE, _MOST_POOR_SHARE = 0.8, 0.06


@dataclass(frozen=True)
class FoundLine:
    text: str
    scores: list[float]
    """The certainty of each character."""
    quad: Quad
    words: list[Quad]

    @property
    def score(self) -> float:
        return sum(self.scores) / len(self.scores) if self.scores else 0.0


def reading_from_lines(image: Image.Image, sheet: RenderedPage, found: list[FoundLine], device: str) -> Reading:
    def on_page(quad: Quad) -> Quad:
        return [(min(max(x, 0), sheet.width), min(max(y, 0), sheet.height)) for x, y in quad]

    lines = straighten(
        [on_page(line.quad) for line in found],
        [line.text for line in found],
        [line.score for line in found],
        [[on_page(word) for word in line.words] for line in found],
    )
    kept = [line for line in lines if line.score >= _LEAST_SCORE and line.text]
    printed = [line for line in found if line.score >= _LEAST_SCORE or sheet.ink.has_print(box_around(line.quad))]
    scores = [score for line in printed for letter, score in zip(line.text, line.scores, strict=True) if letter != " "]
    confidence = round(sum(scores) / len(scores), 4) if kept else None
    return Reading(
        sheet,
        blocks=lines_to_blocks(kept, sheet.height),
        doubts=_doubts(image, sheet, lines, confidence) if confidence else [],
        diagnostics={
            "lines": len(kept),
            "lines_unread": len(lines) - len(kept),
            "confidence": confidence,
            "device": device,
        },
    )


def _doubts(image: Image.Image, sheet: RenderedPage, lines: list[Line], confidence: float) -> list[Reason]:
    sound = [line for line in lines if line.score >= _POOR_LINE_SCORE]
    # What the detector finds in a picture, or showing through from the back, is no line that went unread.
    poor = [line for line in lines if line.score < _POOR_LINE_SCORE and sheet.ink.has_print(line.bbox)]
    doubts = []
    if confidence < _DOUBTFUL_SCORE:
        message = f"The text was read with low confidence ({confidence:.2f}). Scan it again, or try another model."
        doubts.append(Reason(code="low_confidence", message=message, places=[line.bbox for line in poor] or None))
    elif sum(line.area for line in poor) > _MOST_POOR_SHARE * sum(line.area for line in lines):
        message = f"{len(poor)} of {len(lines)} lines were read badly or not at all, {{place}}."
        doubts += at_places("lines_unread", message, [line.bbox for line in poor], sheet)
    if 2 * sum(line.area for line in sound if line.vertical) > sum(line.area for line in sound):
        message = "Most lines run down the page, so their order may be wrong."
        doubts.append(Reason(code="sideways", message=message))
    smudges = find_smudges(np.asarray(image.convert("L")), [line.bbox for line in sound])
    return doubts + at_places("smudged", "A blot or a smear may hide some of the text, {place}.", smudges, sheet)
