"""Escaping CSV cells against formula injection."""

import re

_FORMULA_START = tuple("=+-@＝＋－＠")
_HARMLESS = re.compile(r"[+-] ?[$€£]?(\d[\d.,' ]*|[.,]\d+)([eE][+-]?\d+)? ?[%$€£]?|-+")


def as_text(cell: str) -> str:
    """Puts an apostrophe before a cell that a spreadsheet would run as a formula. Numbers are left as they are."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_START) and not _HARMLESS.fullmatch(cell) else cell
