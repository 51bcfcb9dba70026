"""The searchable PDF: the file's own pages, with invisible text where the words are."""

import json
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

from pagefleet.exports.material import Material, blocks_of, has_unplaced_text, lines_of, unplaced_note, words_of
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult, TextLine

_ROW = 120


def write_searchable(material: Material, path: Path) -> Reason | None:
    """The user's file is opened by the guarded process, which is told only the words and their places."""
    source, unplaced = material.source(), []
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent) as words:
        for page in material.pages:
            if page.text or page.status == "blank":  # A page that was not read keeps what text it had.
                words.write(json.dumps(_layer(page)) + "\n")
            unplaced += [page.page] * has_unplaced_text(page)
        words.flush()
        lost = source.make_searchable(Path(words.name), path)
    damaged = f"Pages {format_ranges(lost)} are damaged, so the PDF has no new text for them."
    unlocked = "The PDF opens without a password, whether or not the scan does."
    possible = (
        Reason(code="pages_damaged", message=damaged) if lost else None,
        unplaced_note(unplaced, "it can be found on its page, but not where its words are"),
        Reason(code="not_encrypted", message=unlocked) if source.has_password else None,
    )
    notes = list(filter(None, possible))
    return Reason(code=notes[0].code, message=" ".join(note.message for note in notes)) if notes else None


def _layer(page: PageResult) -> dict[str, object]:
    size = page.width or 1000, page.height or 1000
    blocks = blocks_of(page)
    lines = [line for block in blocks for line in lines_of(block)]
    lines += _down_the_page([block.text for block in blocks if block.bbox is None], *size)
    words = [[(word.text, word.bbox) for word in words_of(line)] for line in lines]
    return {
        "page": page.page,
        "size": size,
        "rotation": page.rotation,
        "lines": words,
        "whole": page.status not in ("truncated", "failed"),
    }


def _down_the_page(texts: list[str], width: int, height: int) -> Iterator[TextLine]:
    rows = [
        row for text in texts for line in text.splitlines() for row in textwrap.wrap(line, _ROW, break_on_hyphens=False)
    ]
    step = 0.9 * height / max(60, len(rows))
    for index, row in enumerate(rows):
        top = 0.05 * height + index * step
        box = round(0.05 * width), round(top), round((0.05 + 0.9 * len(row) / _ROW) * width), round(top + step)
        yield TextLine(text=row, bbox=box)
