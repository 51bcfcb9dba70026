"""Each table as a CSV file that a spreadsheet cannot be made to run."""

import csv
from functools import cache
from pathlib import Path

from pagefleet.exports.material import Material
from pagefleet.exports.spreadsheets import as_text
from pagefleet.exports.tree import grid_of, outer_tables, parse, text_of
from pagefleet.schemas.formats import table_name
from pagefleet.schemas.reasons import Reason


def write_tables(material: Material, folder: Path) -> Reason | None:
    folder.mkdir()
    for page in material.pages:
        trees = (
            parse(_with_scripts_apart(block.html))
            for block in page.blocks
            if block.text and "<table" in block.html.lower()
        )
        grids = filter(None, (grid_of(table) for tree in trees for table in outer_tables(tree)))
        for number, grid in enumerate(grids, 1):
            cell_text = cache(text_of)
            rows = [[as_text(cell_text(cell)) for cell in row] for row in grid]
            # Excel takes a file for UTF-8 only if it has the mark, and other readers stumble over one.
            encoding = "utf-8" if all(cell.isascii() for row in rows for cell in row) else "utf-8-sig"
            with (folder.parent / table_name(page.page, number)).open("w", encoding=encoding, newline="") as file:
                # Quoted, or a spreadsheet that splits at semicolons would find a formula inside a cell.
                has_semicolon = any(";" in cell for row in rows for cell in row)
                csv.writer(file, quoting=csv.QUOTE_ALL if has_semicolon else csv.QUOTE_MINIMAL).writerows(rows)
    return (
        None if any(folder.iterdir()) else Reason(code="no_tables", message="No table was found, so there is no CSV.")
    )


def _with_scripts_apart(html: str) -> str:
    """Or 10 cubed would be 103, and a figure that was struck out would join the one after it."""
    return html.replace("<sup>", "^").replace("<del>", "[struck out: ").replace("</del>", "] ")
