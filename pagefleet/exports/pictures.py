"""A page's pictures, each with its file name and caption. The figures, the Markdown and Mistral's API share them."""

from dataclasses import dataclass

from pagefleet.exports.inputs import blocks_of
from pagefleet.schemas.base import Box
from pagefleet.schemas.formats import figure_name
from pagefleet.schemas.results import PICTURE_LABELS, Block, PageResult

# As a share of the page's height. A caption that is further from a picture belongs to something else.
_MAX_GAP = 0.08


@dataclass(frozen=True)
class Picture:
    index: int
    """Its position among the page's blocks."""
    name: str
    bbox: Box
    """The whole page, if the model gave no box."""
    caption: str
    """The printed caption, or else the model's description. It may be empty."""


def pictures_of(page: PageResult) -> list[Picture]:
    if not (page.width and page.height):
        return []
    blocks, pictures = blocks_of(page), list[Picture]()
    for index, block in enumerate(blocks):
        if block.label in PICTURE_LABELS:
            x0, y0, x1, y1 = block.bbox or (0, 0, page.width, page.height)
            box = max(x0, 0), max(y0, 0), min(x1, page.width), min(y1, page.height)
            if box[0] < box[2] and box[1] < box[3]:
                caption = " ".join((_caption(blocks, index, _MAX_GAP * page.height) or block.description or "").split())
                pictures.append(Picture(index, figure_name(page.page, len(pictures) + 1), box, caption))
    return pictures


def _caption(blocks: list[Block], index: int, max_gap: float) -> str | None:
    """A caption belongs to the nearest picture or table, and to the other panels of a figure that are as near."""
    captions = {position: one for position, one in enumerate(blocks) if one.label == "Caption" and one.text}
    if (box := blocks[index].bbox) is None:
        return next((captions[position].text for position in (index + 1, index - 1) if position in captions), None)
    rivals = [one.bbox for one in blocks if one.bbox and one.label in ("Table", *PICTURE_LABELS)]
    candidates = [
        (caption.bbox[3] <= box[1], gap, caption.text)  # One below the picture is preferred to one above it.
        for caption in captions.values()
        if caption.bbox and (gap := _gap(box, caption.bbox)) <= max_gap
        if gap <= min(_gap(rival, caption.bbox) for rival in rivals) + max_gap / 4
    ]
    return min(candidates)[2] if candidates else None


def _gap(one: Box, other: Box) -> int:
    across, down = (max(0, one[side] - other[side + 2], other[side] - one[side + 2]) for side in (0, 1))
    return across + down
