"""One page as the viewer shows it. All that it shows is untrusted: it comes from a model or a user's file."""

import json
from collections.abc import Iterator
from itertools import accumulate

from pagefleet.exports.inputs import blocks_of
from pagefleet.exports.review.blocks import block_element
from pagefleet.exports.review.doubts import Doubt, doubts_of
from pagefleet.exports.review.trust import review_note, risk_label, verification_note
from pagefleet.exports.review.units import Unit
from pagefleet.exports.sentences import in_a_sentence
from pagefleet.exports.xml_writing import xml_safe, xml_text
from pagefleet.results.explain import how_it_was_read
from pagefleet.schemas.results import Block, PageResult, Settings


def page_section(page: PageResult, settings: Settings, scan: str | None, *, editable: bool = False) -> Iterator[str]:
    """`scan` is a data URL. The app loads an `editable` page's scan itself."""
    blocks, articles, units = blocks_of(page), [], list[Unit]()
    for number, block in enumerate(blocks, 1):
        article, own = block_element(number, block, len(units))
        articles.append(article)
        units += own
    # The browser's own search finds text in a section that is hidden in this way.
    yield f'<section id="page-{page.page}" data-status="{page.status}" hidden="until-found">'
    yield from _about(page, settings)
    yield '<div class="sides"><div class="scan" role="group" aria-label="Scan"><div class="sheet">'
    if scan:
        yield f'<img loading="lazy" draggable="false" alt="Scan of page {page.page}" src="{scan}">'
    elif not editable:
        yield '<p class="no-scan">This page\'s scan is not in this file.</p>'
    yield '</div></div><div class="text" role="group" aria-label="Text">'
    yield from articles or ['<p class="none">No text was read on this page.</p>']
    if page.status == "truncated":
        yield '<p class="cut">The model\'s reply was cut off here. Whatever follows on the scan is missing.</p>'
    data = json.dumps(_data(page, blocks, units, editable), separators=(",", ":"), ensure_ascii=False)
    data = xml_safe(data).replace("<", r"\u003c")
    yield f'</div></div><script type="application/json">{data}</script></section>\n'


def _about(page: PageResult, settings: Settings) -> Iterator[str]:
    rotated = f", rotated {page.rotation}°" if page.rotation else ""
    yield f'<div class="about"><h2>Page {page.page} '
    yield f'<span class="badge {page.status}">{page.status.replace("_", " ")}</span> '
    yield f"{risk_label(page)} <small>{xml_text(page.model)}{rotated}</small></h2>"
    yield verification_note(page, settings)
    for reason in page.reasons:
        yield f'<p class="reason">{xml_text(reason.message)} <code>{xml_text(reason.code)}</code></p>'
    yield review_note(page)
    if explanation := how_it_was_read(page, settings):
        lines = xml_text("\n".join(explanation))
        yield f"<details><summary>How it was read</summary><pre>{lines}</pre></details>"
    yield "</div>"


def _data(page: PageResult, blocks: list[Block], units: list[Unit], editable: bool) -> dict[str, object]:
    doubts, indexes = doubts_of(page, units), {unit: index for index, unit in enumerate(units)}
    doubted = {span.unit for doubt in doubts for span in doubt.spans}
    edits = page.review.edits if page.review else []
    edited = {(edit.block_id, edit.row, edit.column) for edit in edits if edit.block_id}
    return {
        "page": page.page,
        "size": [page.width, page.height] if page.width and page.height else None,
        "why": " ".join(dict.fromkeys(in_a_sentence(reason.code) for reason in page.reasons)),
        "units": [_unit(unit, blocks[unit.block - 1], editable or unit in doubted) for unit in units],
        "edited": [indexes[one] for one in units if (blocks[one.block - 1].id, one.row, one.column) in edited],
        "doubts": [_doubt(doubt, indexes) for doubt in doubts],
    }


def _unit(unit: Unit, block: Block, with_text: bool) -> dict[str, object]:
    fields: dict[str, object] = {"block": unit.block, "box": unit.box}
    if unit.row:
        fields |= {"row": unit.row, "column": unit.column}
    elif unit.has_cells:
        fields["hasCells"] = True
    elif len(block.lines) > 1:  # Each line's box, and how many of the block's characters end with it.
        ends = accumulate(len("".join(line.text.split())) for line in block.lines)
        fields["lines"] = [[*line.bbox, end] for line, end in zip(block.lines, ends, strict=True)]
    return fields | ({"text": unit.text} if with_text else {})


def _doubt(doubt: Doubt, indexes: dict[Unit, int]) -> dict[str, object]:
    spans = [
        [indexes[one.unit], _in_utf16(one.unit.text, one.start), _in_utf16(one.unit.text, one.end)]
        for one in doubt.spans
    ]
    more = {"canPick": doubt.can_pick, "isMinor": doubt.is_minor, "blocks": [indexes[one] for one in doubt.blocks]}
    return {"note": doubt.note, "box": doubt.box, "spans": spans, "readings": doubt.readings, **more}


def _in_utf16(text: str, offset: int) -> int:
    """JavaScript counts a character beyond U+FFFF twice."""
    return offset + sum(character > "\uffff" for character in text[:offset])
