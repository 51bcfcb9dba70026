"""Print that was detected twice: once in a long line, and again in pieces. A table's shaded header often is."""

from pagefleet.text.layout.lines import Line, Row, group_rows

_MIN_OVERLAP = 1  # In line heights. Neighbouring boxes overlap by less.


def without_duplicates(lines: list[Line]) -> list[Line]:
    copies = {id(line) for row in group_rows(lines) for line in _copies(row)}
    return [line for line in lines if id(line) not in copies]


def _copies(row: Row) -> list[Line]:
    """The pieces are kept if they have all of the long line's text, since they show where the cells are."""
    copies: list[Line] = []
    for line in sorted(row, key=lambda line: -line.width):
        if any(line is copy for copy in copies):
            continue
        over = [other for other in row if other.width < line.width and line.overlap(other) > _MIN_OVERLAP * line.height]
        if len(over) > 1 and _unspaced(line) in "".join(map(_unspaced, over)):
            copies.append(line)
        else:
            copies += [other for other in over if _unspaced(other) in _unspaced(line) and _is_same_size(line, other)]
    return copies


def _is_same_size(line: Line, other: Line) -> bool:
    return max(line.height, other.height) < 1.5 * min(line.height, other.height)


def _unspaced(line: Line) -> str:
    return "".join(line.text.split())
