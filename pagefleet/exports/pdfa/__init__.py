"""PDF/A-2b: the source file's pages with an invisible text layer, for archives.

No validator runs when a file is written. So the file is built anew, and takes from the source only what is known to
conform (`scans`, `images`). Any other page is rendered as an image.
"""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pagefleet.documents.opener import OpenFile
from pagefleet.exports.inputs import ExportInput
from pagefleet.exports.notes import combined
from pagefleet.exports.searchable import font_name, words_file
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.reasons import Reason
from pagefleet.text.languages import language_of

_SAMPLED_PAGES, _SAMPLED_CHARACTERS = 50, 4000


@dataclass
class Changes:
    """How the PDF/A differs from its source."""

    damaged: list[int] = field(default_factory=list)
    rasterised: list[int] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def write_pdfa(export: ExportInput, path: Path) -> Reason | None:
    source, document = export.source(), export.document
    with_text = [page.page for page in document.pages if page.text]
    sample = islice(with_text, 0, None, len(with_text) // _SAMPLED_PAGES + 1)
    language = language_of("\n".join(export.pages[number].text[:_SAMPLED_CHARACTERS] for number in sample))
    with words_file(export, path.parent) as (words, notes):
        changes = source.export("The PDF/A", build, words, path.absolute(), font_name(export), document.name, language)
    accounted_for = {*with_text, *changes.damaged, *(page.page for page in document.pages if page.status == "blank")}
    unread = [number for number in range(1, source.page_count + 1) if number not in accounted_for]
    damaged = f"Pages {format_ranges(changes.damaged)} are damaged or too large, so they are empty in the PDF/A."
    rasterised = (
        f"Pages {format_ranges(changes.rasterised)} have visible text, colours or other content that may not conform, "
        "so the PDF/A has images of them."
    )
    without_text = f"No text was read on pages {format_ranges(unread)}, so they cannot be searched."
    left_out = f"The PDF/A lacks the source's {', '.join(changes.left_out)}."
    return combined(
        Reason(code="pages_damaged", message=damaged) if changes.damaged else None,
        Reason(code="pages_rasterised", message=rasterised) if changes.rasterised else None,
        Reason(code="pages_without_text", message=without_text) if unread else None,
        Reason(code="parts_left_out", message=left_out) if changes.left_out else None,
        *notes,
    )


def build(file: OpenFile, words: Path, out: Path, font: str, name: str, language: str | None) -> Changes:
    """Runs in the sandbox, which alone loads the PDF libraries."""
    from pagefleet.exports.pdfa.building import build_pdfa

    return build_pdfa(file.document, words, out, font, name, language)
