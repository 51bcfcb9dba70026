"""The reply format that surya and chandra share: a div for each block, with a label and a box in thousandths."""

import math
import re
from collections.abc import Callable, Sequence

from pagefleet.ocr.engines.served.adapter import ParsedPage
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block
from pagefleet.text.markup import html_to_text, top_level_divs, without_unfinished_tag


def parse_divs(reply: str, parse_one: Callable[[str], Block | None]) -> ParsedPage:
    """Parse one div at a time, so that text which the model's own parser would drop is noticed and kept."""
    page = ParsedPage()
    reply = without_unfinished_tag(reply)
    for span, closed in top_level_divs(reply):
        if block := parse_one(reply[span]):
            page.blocks.append((block, span))
            page.recognised = True
            page.malformed |= not closed
        elif text := html_to_text(stray := re.sub("```[a-z]*", "", reply[span])):
            page.blocks.append((Block(label="Text", bbox=None, text=text, html=stray.strip()), span))
            page.malformed = True
    return page


def in_pixels(thousandths: Sequence[float], width: int, height: int) -> Box | None:
    if len(thousandths) != 4 or not all(map(math.isfinite, thousandths)):
        return None
    sides = zip(thousandths, (width, height) * 2, strict=True)
    x0, y0, x1, y1 = (round(min(max(edge, 0), 1000) / 1000 * side) for edge, side in sides)
    return (x0, y0, x1, y1) if x0 <= x1 and y0 <= y1 else None
