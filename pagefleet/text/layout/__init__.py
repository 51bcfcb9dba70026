"""Loose lines of text become labelled blocks in reading order, for engines that give only lines."""

from itertools import pairwise

from pagefleet.schemas.results import Block
from pagefleet.text.layout.blocks import column_to_blocks, paragraph
from pagefleet.text.layout.columns import split_columns
from pagefleet.text.layout.hyphens import Spelling
from pagefleet.text.layout.lines import Line, Row, usual_height
from pagefleet.text.layout.margins import line_numbers, split_margins


def lines_to_blocks(lines: list[Line], page_height: float) -> list[Block]:
    if not lines:
        return []
    spelling = Spelling(line.text for line in lines)
    level = [line for line in lines if not line.vertical]
    # A note up the margin has no place among the rows. Where most lines run so, they are the text.
    asides = [line for line in lines if line.vertical] if 2 * len(level) > len(lines) else []
    numbers = line_numbers(level)
    text = [line for line in (level if asides else lines) if line not in numbers]
    header, body, footer = split_margins(text, page_height)
    height = usual_height(body)
    return [
        *(paragraph("PageHeader", [part], spelling) for row in header for part in _parts(row)),
        *(block for column in split_columns(body) for block in column_to_blocks(column, height, spelling)),
        *(paragraph("Text", [row], spelling) for row in filter(None, [*([line] for line in asides), numbers])),
        *(paragraph("PageFooter", [part], spelling) for row in footer for part in _parts(row)),
    ]


def _parts(row: Row) -> list[Row]:
    """A page's number and its running title are two things, as are the two numbers of a spread."""
    parts = [[row[0]]]
    for before, line in pairwise(row):
        if line.left - before.right > 2 * line.height:
            parts.append([])
        parts[-1].append(line)
    return parts
