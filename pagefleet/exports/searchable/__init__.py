"""The searchable PDF: the source file's pages, with an invisible text layer over the words."""

import json
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pagefleet.documents.opener import OpenFile
from pagefleet.exports.inputs import (
    ExportInput,
    blocks_of,
    has_text_without_box,
    lines_of,
    missing_boxes_note,
    words_of,
)
from pagefleet.exports.notes import combined
from pagefleet.exports.searchable.shortfalls import Shortfalls
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult, TextLine

_ROW_CHARACTERS = 120


def write_searchable(export: ExportInput, path: Path) -> Reason | None:
    """The source file is parsed in the sandbox, which gets only the words and their bounding boxes."""
    source = export.source()
    with words_file(export, path.parent) as (words, notes):
        shortfalls = source.export("The searchable PDF", overlay_words, words, path.absolute(), font_name(export))
    return combined(*shortfalls.notes(), *notes)


def font_name(export: ExportInput) -> str:
    """It marks a text layer as this result's own, for when the result's PDF has to stand in for the scan."""
    return f"/Pagefleet{(export.document.sha256 or '')[:12]}-"


@contextmanager
def words_file(export: ExportInput, folder: Path) -> Iterator[tuple[Path, list[Reason | None]]]:
    """A file with a line of JSON for each page that was read, and the notes on any PDF that is made from it."""
    without_boxes = []
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder) as words:
        for page in export.pages:
            if page.text or page.status == "blank":  # A page that was not read keeps its old OCR layer.
                words.write(json.dumps(_layer(page)) + "\n")
            without_boxes += [page.page] * has_text_without_box(page)
        words.flush()
        unlocked = "The PDF opens without a password, even if the source file needs one."
        notes = [
            missing_boxes_note(without_boxes, "a search finds the page but highlights the wrong position"),
            Reason(code="not_encrypted", message=unlocked) if export.source().has_password else None,
        ]
        yield Path(words.name).absolute(), notes


def overlay_words(file: OpenFile, words: Path, out: Path, font: str) -> Shortfalls:
    """Runs in the sandbox, which alone loads the PDF libraries."""
    from pagefleet.exports.searchable.overlay import make_searchable

    return make_searchable(file.document, words, out, font)


def _layer(page: PageResult) -> dict[str, object]:
    size = page.width or 1000, page.height or 1000
    blocks = blocks_of(page)
    lines = [line for block in blocks for line in lines_of(block)]
    lines += _in_rows([block.text for block in blocks if block.bbox is None], *size)
    words = [[(word.text, word.bbox) for word in words_of(line)] for line in lines]
    read = {line.text for block in page.review.reading.blocks for line in lines_of(block)} if page.review else None
    return {
        "page": page.page,
        "size": size,
        "rotation": page.rotation,
        "lines": words,
        "corrected": [index for index, line in enumerate(lines) if read is not None and line.text not in read],
        "flagged": page.flagged,
        "complete": page.status not in ("truncated", "failed"),
    }


def _in_rows(texts: list[str], width: int, height: int) -> Iterator[TextLine]:
    """Text without bounding boxes is laid out in rows from the top of the page."""
    rows = [
        row
        for text in texts
        for line in text.splitlines()
        for row in textwrap.wrap(line, _ROW_CHARACTERS, break_on_hyphens=False)
    ]
    step = 0.9 * height / max(60, len(rows))
    for index, row in enumerate(rows):
        top = 0.05 * height + index * step
        box = (
            round(0.05 * width),
            round(top),
            round((0.05 + 0.9 * len(row) / _ROW_CHARACTERS) * width),
            round(top + step),
        )
        yield TextLine(text=row, bbox=box)
