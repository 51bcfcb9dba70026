"""Layout analysis for engines that give only lines: it groups them into labelled blocks, in reading order.

The thresholds in this package were set by inspection, not measured, while developing on the 13 scans of
docs/performance.md. The synthetic layouts in tests/unit/test_layout.py are the cases that they must get right.
"""

from itertools import pairwise

from pagefleet.schemas.results import Block
from pagefleet.text.layout.blocks import column_to_blocks, paragraph
from pagefleet.text.layout.columns import split_columns
from pagefleet.text.layout.hyphens import Dehyphenator
from pagefleet.text.layout.lines import Line, Row, typical_height
from pagefleet.text.layout.margins import line_numbers, split_margins

_MARGIN_ITEM_GAP = 2  # In line heights.


def lines_to_blocks(lines: list[Line], page_height: float) -> list[Block]:
    if not lines:
        return []
    dehyphenator = Dehyphenator(line.text for line in lines)
    horizontal = [line for line in lines if not line.vertical]
    # A vertical note in the margin belongs to no row. But where most lines are vertical, they are the body text.
    side_notes = [line for line in lines if line.vertical] if 2 * len(horizontal) > len(lines) else []
    numbers = line_numbers(horizontal)
    text = [line for line in (horizontal if side_notes else lines) if line not in numbers]
    header, body, footer = split_margins(text, page_height)
    height = typical_height(body)
    return [
        *(paragraph("PageHeader", [part], dehyphenator) for row in header for part in _parts(row)),
        *(block for column in split_columns(body) for block in column_to_blocks(column, height, dehyphenator)),
        *(paragraph("Text", [row], dehyphenator) for row in filter(None, [*([line] for line in side_notes), numbers])),
        *(paragraph("PageFooter", [part], dehyphenator) for row in footer for part in _parts(row)),
    ]


def _parts(row: Row) -> list[Row]:
    """Split a margin row at wide gaps: between a page number and a running title, or the numbers of facing pages."""
    parts = [[row[0]]]
    for before, line in pairwise(row):
        if line.left - before.right > _MARGIN_ITEM_GAP * line.height:
            parts.append([])
        parts[-1].append(line)
    return parts
