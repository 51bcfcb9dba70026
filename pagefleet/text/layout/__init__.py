"""Layout analysis for engines that give only lines: it groups them into labelled blocks, in reading order.

The thresholds in this package were set by inspection, not measured, while developing on the 13 scans of
docs/performance.md. The synthetic layouts in tests/unit/test_layout.py are the cases that they must get right.
"""

from itertools import pairwise

from pagefleet.schemas.results import Block
from pagefleet.text.layout.blocks import Part, split_column, to_blocks
from pagefleet.text.layout.columns import split_columns
from pagefleet.text.layout.curl import straighten
from pagefleet.text.layout.duplicates import without_duplicates
from pagefleet.text.layout.gutters import cut_at_gutters
from pagefleet.text.layout.hyphens import Dehyphenator
from pagefleet.text.layout.labels import BodyType
from pagefleet.text.layout.line_numbers import split_line_numbers
from pagefleet.text.layout.lines import Line, Row, flatten, type_size, typical_height
from pagefleet.text.layout.margins import is_download_stamp, split_margins

_MARGIN_ITEM_GAP = 2  # In line heights.


def lines_to_blocks(lines: list[Line], page_height: float) -> list[Block]:
    if not lines:
        return []
    horizontal = [line for line in lines if not line.vertical]
    # A vertical note in the margin belongs to no row. But where most lines are vertical, they are the body text.
    side_notes = [line for line in lines if line.vertical] if 2 * len(horizontal) > len(lines) else []
    numbers, text = split_line_numbers(
        without_duplicates(straighten(horizontal)) if side_notes or horizontal == lines else lines
    )
    header, body, footer = split_margins(text, page_height)
    if numbers:  # A numbered line is never a header or a footer.
        numbered = [row for row in header + footer if numbers[0].top < row[0].middle < numbers[-1].bottom]
        header, footer = ([row for row in rows if row not in numbered] for rows in (header, footer))
        body += flatten(numbered)
    body_type = BodyType(typical_height(body), type_size(body))
    parts = [
        *(Part("PageHeader", [part]) for row in header for part in _parts(row)),
        *(part for column in split_columns(cut_at_gutters(body)) for part in split_column(column, body_type)),
        *(Part("PageFooter" if is_download_stamp(line) else "Text", [[line]]) for line in side_notes),
        *([Part("Text", [numbers])] if numbers else []),
        *(Part("PageFooter", [part]) for row in footer for part in _parts(row)),
    ]
    return list(to_blocks(parts, body_type, Dehyphenator(line.text for line in lines)))


def _parts(row: Row) -> list[Row]:
    """Split a margin row at wide gaps: between a page number and a running title, or the numbers of facing pages."""
    parts = [[row[0]]]
    for before, line in pairwise(row):
        if line.left - before.right > _MARGIN_ITEM_GAP * line.height:
            parts.append([])
        parts[-1].append(line)
    return parts
