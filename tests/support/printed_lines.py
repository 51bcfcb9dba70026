"""Lines with word boxes, as an engine would give them, on a grid of rows 24 pixels apart and letters 10 wide."""

import re

from pagefleet.text.layout import lines_to_blocks
from pagefleet.text.layout.lines import Line, enclose


def line(text, left, row, *, size=1.0, slope=None):
    top = round(24 * row)
    boxes = [
        (round(left + 10 * size * word.start()), top, round(left + 10 * size * word.end() + 3), round(top + 20 * size))
        for word in re.finditer(r"\S+", text)
    ]
    return Line(" ".join(text.split()), 1.0, *enclose(boxes), enclose(boxes), boxes, slope)


def typed(page, first_row=20):
    """Three spaces or more part two lines. With two, the detector has joined them."""
    return [
        line(piece[0], 10 * piece.start(), first_row + row)
        for row, text in enumerate(page.splitlines())
        for piece in re.finditer(r"\S+( {1,2}\S+)*", text)
    ]


def blocks_of(lines, page_height=2000):
    return lines_to_blocks(lines, page_height)


def text_of(lines):
    return " ".join(" ".join(block.text for block in blocks_of(lines)).split())
