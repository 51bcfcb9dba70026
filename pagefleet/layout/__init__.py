"""Loose lines of text become paragraphs and tables in reading order, for engines that give only lines."""

from pagefleet.layout.blocks import column_to_blocks
from pagefleet.layout.columns import split_columns
from pagefleet.layout.lines import Line
from pagefleet.results import Block


def lines_to_blocks(lines: list[Line]) -> list[Block]:
    return [block for column in split_columns(lines) for block in column_to_blocks(column)]
