"""A region as a block, and its position in the reading order."""

from html import escape

from PIL import Image

from pagefleet.ocr.regions.formulas import with_signs, write_formula
from pagefleet.ocr.regions.region import Region, gaps
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block, TextLine
from pagefleet.text.layout.lines import flatten, group_rows, mean_score


def with_regions(blocks: list[Block], regions: list[Region], image: Image.Image) -> list[Block]:
    blocks = list(blocks)
    for region in sorted(regions, key=lambda region: region.box[1]):
        blocks.insert(_position(region.box, blocks), _block(region, image))
    return blocks


def _position(box: Box, blocks: list[Block]) -> int:
    """Next to the nearest block in its own column, and always between the page's header and its footer."""
    first = max((index + 1 for index, block in enumerate(blocks) if block.label == "PageHeader"), default=0)
    body = [
        (index, block.bbox)
        for index, block in enumerate(blocks)
        if index >= first and block.bbox and block.label != "PageFooter"
    ]
    if not body:
        return first
    in_column = [(index, other) for index, other in body if gaps(box, other)[0] < 0] or body
    above = [(index, other) for index, other in in_column if other[1] + other[3] < box[1] + box[3]]
    below = [(index, other) for index, other in in_column if (index, other) not in above]
    # Above the top of a second column there may be only the page's title, which the whole first column follows.
    is_top_of_column = bool(above and below) and any(
        above[-1][0] < index < below[0][0] and gaps(box, other)[0] > 0 and gaps(above[-1][1], other)[0] < 0
        for index, other in body
    )
    return below[0][0] if is_top_of_column or not above else above[-1][0] + 1


def _block(region: Region, image: Image.Image) -> Block:
    lines = with_signs(image, region.lines) if region.label == "Equation" else list(region.lines)
    rows = group_rows(lines)
    texts = [" ".join(line.text for line in row) for row in rows]
    if region.label == "Equation" and lines:
        texts = write_formula(image, lines).splitlines()
    return Block(
        label=region.label,
        bbox=region.box,
        text="\n".join(texts),
        html=f"<p>{'<br>'.join(escape(text, quote=False) for text in texts)}</p>" if texts else "",
        confidence=mean_score(lines) if lines else None,
        lines=[
            TextLine(text=line.text, bbox=line.bbox, words=list(line.words), confidence=round(line.score, 3))
            for line in flatten(rows)
        ],
    )
