"""The rows of one column become paragraphs and tables."""

from html import escape
from itertools import groupby, pairwise

from pagefleet.layout.lines import Line, enclose, group_rows, mean_score, usual_height
from pagefleet.results import Block

Row = list[Line]

# In line heights.
_CELL_GAP = 1.0
_PARAGRAPH_GAP = 0.6
_INDENT = 0.6
_SHORT_LAST_LINE = 4.0


def column_to_blocks(lines: list[Line]) -> list[Block]:
    height = usual_height(lines)
    blocks = []
    for has_cells, group in groupby(group_rows(lines), key=lambda row: _has_cells(row, height)):
        rows = list(group)
        if has_cells and len(rows) > 1:
            blocks.append(_table(rows))
        else:
            blocks += [_paragraph(paragraph) for paragraph in _split_paragraphs(rows, height)]
    return blocks


def _has_cells(row: Row, height: float) -> bool:
    return any(after.left - before.right > _CELL_GAP * height for before, after in pairwise(row))


def _split_paragraphs(rows: list[Row], height: float) -> list[list[Row]]:
    gaps = [lower[0].top - upper[0].bottom for upper, lower in pairwise(rows)]
    leading = min(height, sorted(gaps)[len(gaps) // 3]) if gaps else 0.0
    paragraphs = [[rows[0]]]
    for (upper, lower), gap in zip(pairwise(rows), gaps, strict=True):
        overhang = lower[-1].right - upper[-1].right
        spaced = gap - leading > _PARAGRAPH_GAP * height
        indented = lower[0].left - upper[0].left > _INDENT * height and not lower[0].text[0].islower()
        if spaced or indented or overhang > _SHORT_LAST_LINE * height:
            paragraphs.append([])
        paragraphs[-1].append(lower)
    return paragraphs


def _paragraph(rows: list[Row]) -> Block:
    text = "\n".join(" ".join(line.text for line in row) for row in rows)
    return _block("Text", rows, text, "<p>" + escape(text, quote=False).replace("\n", "<br>") + "</p>")


def _table(rows: list[Row]) -> Block:
    """The row with the most cells sets the columns, so that an empty cell shifts no other."""
    columns = max(rows, key=len)
    grid = []
    for row in rows:
        cells: list[list[str]] = [[] for _ in columns]
        column = 0
        for line in row:
            overlaps = [min(line.right, head.right) - max(line.left, head.left) for head in columns]
            column = max(range(column, len(columns)), key=overlaps.__getitem__)
            cells[column].append(line.text)
        grid.append([" ".join(cell) for cell in cells])
    text = "\n".join("\t".join(row).rstrip() for row in grid)
    html = "".join("<tr>" + "".join(f"<td>{escape(cell, quote=False)}</td>" for cell in row) + "</tr>" for row in grid)
    return _block("Table", rows, text, f"<table>{html}</table>")


def _block(label: str, rows: list[Row], text: str, html: str) -> Block:
    lines = [line for row in rows for line in row]
    bbox = enclose([line.bbox for line in lines])
    return Block(label=label, bbox=bbox, text=text, html=html, confidence=mean_score(lines))
