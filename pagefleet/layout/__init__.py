"""Loose lines of text become labelled blocks in reading order, for engines that give only lines."""

from pagefleet.layout.blocks import column_to_blocks, paragraph
from pagefleet.layout.columns import split_columns
from pagefleet.layout.hyphens import Spelling
from pagefleet.layout.lines import Line, usual_height
from pagefleet.layout.margins import split_margins
from pagefleet.results import Block


def lines_to_blocks(lines: list[Line], page_height: float) -> list[Block]:
    if not lines:
        return []
    spelling = Spelling(line.text for line in lines)
    level = [line for line in lines if not line.vertical]
    # A note up the margin has no place among the rows. Where most lines run so, they are the text.
    asides = [line for line in lines if line.vertical] if 2 * len(level) > len(lines) else []
    header, body, footer = split_margins(level if asides else lines, page_height)
    height = usual_height(body)
    return [
        *(paragraph("PageHeader", [row], spelling) for row in header),
        *(block for column in split_columns(body) for block in column_to_blocks(column, height, spelling)),
        *(paragraph("Text", [[line]], spelling) for line in asides),
        *(paragraph("PageFooter", [row], spelling) for row in footer),
    ]
