"""Each table as a CSV file, escaped against formula injection."""

import csv
from functools import cache
from pathlib import Path

from pagefleet.exports.html_tree import grid_of, outer_tables, parse, text_of
from pagefleet.exports.inputs import ExportInput
from pagefleet.exports.spreadsheets import as_text
from pagefleet.schemas.formats import table_name
from pagefleet.schemas.reasons import Reason


def write_tables(export: ExportInput, folder: Path) -> Reason | None:
    folder.mkdir()
    for page in export.pages:
        trees = (
            parse(_spell_out_formatting(block.html))
            for block in page.blocks
            if block.text and "<table" in block.html.lower()
        )
        grids = filter(None, (grid_of(table) for tree in trees for table in outer_tables(tree)))
        for number, grid in enumerate(grids, 1):
            cell_text = cache(text_of)
            rows = [[as_text(cell_text(cell)) for cell in row] for row in grid]
            # Excel reads a file as UTF-8 only if it has a BOM, but a BOM confuses other programs.
            encoding = "utf-8" if all(cell.isascii() for row in rows for cell in row) else "utf-8-sig"
            with (folder.parent / table_name(page.page, number)).open("w", encoding=encoding, newline="") as file:
                # Quoted, or a spreadsheet that splits at semicolons would find a formula inside a cell.
                has_semicolon = any(";" in cell for row in rows for cell in row)
                csv.writer(file, quoting=csv.QUOTE_ALL if has_semicolon else csv.QUOTE_MINIMAL).writerows(rows)
    return (
        None if any(folder.iterdir()) else Reason(code="no_tables", message="No table was found, so there is no CSV.")
    )


def _spell_out_formatting(html: str) -> str:
    """Without this, 10 cubed would become 103, and a struck-out figure would join the one after it."""
    return html.replace("<sup>", "^").replace("<del>", "[struck out: ").replace("</del>", "] ")
