"""What the engines that find and read single lines share: the blocks, and the doubts about them."""

from dataclasses import dataclass

from PIL import Image

from pagefleet.engines.base import Reading, Sheet
from pagefleet.layout import lines_to_blocks
from pagefleet.layout.lines import Line, Quad, box_around, mean_score, straighten
from pagefleet.results import Reason

_LEAST_SCORE = 0.5
_DOUBTFUL_SCORE = 0.85
_MOST_UNREAD_SHARE = 0.1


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


def reading_from_lines(image: Image.Image, sheet: Sheet, found: list[FoundLine]) -> Reading:
    def on_page(quad: Quad) -> Quad:
        return [(min(max(x, 0), sheet.width), min(max(y, 0), sheet.height)) for x, y in quad]

    lines = straighten(
        [on_page(line.quad) for line in found],
        [line.text for line in found],
        [line.score for line in found],
        [[on_page(word) for word in line.words] for line in found],
    )
    kept = [line for line in lines if line.score >= _LEAST_SCORE and line.text]
    confidence = mean_score(kept) if kept else None
    return Reading(
        sheet,
        blocks=lines_to_blocks(kept, sheet.height),
        doubts=[],
        diagnostics={"lines": len(kept), "lines_unread": len(lines) - len(kept), "confidence": confidence},
    )
