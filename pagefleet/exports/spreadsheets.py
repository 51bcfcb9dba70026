"""Text for a CSV file that a spreadsheet cannot be made to run."""

import re

_FORMULA_START = tuple("=+-@＝＋－＠")
_HARMLESS = re.compile(r"[+-] ?[$€£]?(\d[\d.,' ]*|[.,]\d+)([eE][+-]?\d+)? ?[%$€£]?|-+")


def as_text(cell: str) -> str:
    """A number stays a number."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_START) and not _HARMLESS.fullmatch(cell) else cell
