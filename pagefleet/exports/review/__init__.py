"""The review page: one file that works offline, with the worst pages first. `pagefleet review` shares its viewer."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pagefleet.exports.inputs import ExportInput
from pagefleet.exports.review.frame import SCRIPTS, asset, footer, header
from pagefleet.exports.review.page import page_section
from pagefleet.exports.review.thumbnails import Thumbnails
from pagefleet.exports.xml_writing import xml_text
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import WORST_FIRST, DocumentResult, PageResult, risk_of, status_rank


def write_review(export: ExportInput, path: Path) -> Reason | None:
    document = export.document
    order = [page.page for page in sorted(document.pages, key=_worst_first)]
    thumbnails = Thumbnails(export, len(order))
    style, script = asset("style.css"), "".join(map(asset, (*SCRIPTS, "document.js")))
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write('<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n')
        file.write(f'<meta http-equiv="Content-Security-Policy" content="{policy}; base-uri \'none\'">\n')
        file.write('<meta name="viewport" content="width=device-width, initial-scale=1">\n')
        file.write(f"<title>{xml_text(document.name)}: review</title><style>{style}</style></head><body>\n")
        file.write(header(xml_text(document.name)))
        file.writelines(_page_list(document))
        file.write("<main>\n")
        for page in map(export.pages.__getitem__, order):
            file.writelines(page_section(page, document.settings, thumbnails.of(page)))
        file.write(f"</main>{footer()}<script>{script}</script></body></html>\n")
    return thumbnails.note()


def _worst_first(page: PageResult) -> tuple[bool, float, int, int]:
    return not page.flagged, -risk_of(page), status_rank(page), page.page


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _page_list(document: DocumentResult) -> Iterator[str]:
    """The script fills the list. Without `autocomplete`, Back would restore the boxes after it has read them."""
    counts = Counter(page.status for page in document.pages)
    flagged = len(document.summary.flagged_pages)
    yield f'<aside><div class="filters"><p>{flagged:,} of {counts.total():,} pages flagged, worst first</p>'
    yield '<nav aria-label="Show pages by status">'
    for status in (status for status in WORST_FIRST if status in counts):
        yield f'<label class="badge {status}"><input type="checkbox" value="{status}" autocomplete="off" checked> '
        yield f"{status.replace('_', ' ')} {counts[status]:,}</label>"
    yield '</nav></div><ol id="pages"></ol></aside>\n'
