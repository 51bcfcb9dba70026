"""One page's section of the review page. All that it shows is untrusted: it comes from a model or a user's file."""

import re
from collections.abc import Iterator
from html import escape

import nh3

from pagefleet.exports.inputs import blocks_of
from pagefleet.exports.review.verification import readings_table, risk_label, verification_note
from pagefleet.exports.xml_writing import xml_safe, xml_text
from pagefleet.results.explain import how_it_was_read
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block, PageResult, Settings
from pagefleet.text.markup import html_to_text, with_maths_escaped

_TAGS = {"b", "br", "code", "del", "div", "em", "hr", "i", "p", "pre", "small", "strong", "sub", "sup", "u"}
_TAGS |= {"h1", "h2", "h3", "h4", "h5", "h6", "li", "ol", "ul"}
_TAGS |= {"caption", "table", "tbody", "td", "tfoot", "th", "thead", "tr"}
_ATTRIBUTES = {"*": set[str](), "td": {"colspan", "rowspan"}, "th": {"colspan", "rowspan"}, "ol": {"start"}}
_LOW_CONFIDENCE = 0.9


def page_section(page: PageResult, settings: Settings, scan: str | None) -> Iterator[str]:
    """`scan` is a data URL."""
    blocks = blocks_of(page)
    warning_boxes = [box for reason in page.reasons for box in reason.places or ()]
    disputed = (one.place for reason in page.reasons for one in reason.disagreements or ())
    warning_boxes = [*dict.fromkeys([*warning_boxes, *disputed])]
    warning_boxes += [
        line.bbox
        for block in blocks
        for line in block.lines
        if line.confidence is not None and line.confidence < _LOW_CONFIDENCE
    ]
    rotated = f", rotated {page.rotation}°" if page.rotation else ""
    yield f'<section id="page-{page.page}" data-status="{page.status}" tabindex="-1"><h2>Page {page.page} '
    yield f'<span class="badge {page.status}">{page.status.replace("_", " ")}</span> '
    yield f"{risk_label(page)} <small>{xml_text(page.model)}{rotated}</small></h2>"
    yield verification_note(page, settings)
    for reason in page.reasons:
        yield f'<p class="reason">{xml_text(reason.message)} <code>{xml_text(reason.code)}</code></p>'
        yield readings_table(reason.disagreements or [])
    if explanation := how_it_was_read(page, settings):
        lines = xml_text("\n".join(explanation))
        yield f"<details{' open' * page.flagged}><summary>How it was read</summary><pre>{lines}</pre></details>"
    yield '<div class="sides"><figure>'
    yield from _figure(page, blocks, warning_boxes, scan)
    yield '</figure><div class="text">'
    for index, block in enumerate(blocks):
        has_warning = block.bbox is not None and any(_overlap(block.bbox, box) for box in warning_boxes)
        css_class = "warning" if has_warning else ""
        yield f'<article data-block="{index}" title="{xml_text(block.label)}" dir="auto" class="{css_class}">'
        yield f"{_sanitised(block)}</article>"
    yield ("" if blocks else '<p class="none">No text.</p>') + "</div></div></section>\n"


def _figure(page: PageResult, blocks: list[Block], warning_boxes: list[Box], scan: str | None) -> Iterator[str]:
    size = f' width="{page.width}" height="{page.height}"' if page.width and page.height else ""
    if scan:
        yield f'<img loading="lazy" alt="Scan of page {page.page}"{size} src="{scan}">'
    else:
        yield "<figcaption>This page's scan is not in this file.</figcaption>"
    if size:
        yield f'<svg viewBox="0 0 {page.width} {page.height}" aria-hidden="true">'
        yield from (_rectangle(block.bbox, f'data-block="{index}"') for index, block in enumerate(blocks) if block.bbox)
        yield from (_rectangle(box, 'class="warning"') for box in warning_boxes)
        yield "</svg>"


def _rectangle(box: Box, attribute: str) -> str:
    return f'<rect {attribute} x="{box[0]}" y="{box[1]}" width="{box[2] - box[0]}" height="{box[3] - box[1]}"/>'


def _overlap(one: Box, other: Box) -> bool:
    return min(one[2], other[2]) > max(one[0], other[0]) and min(one[3], other[3]) > max(one[1], other[1])


def _sanitised(block: Block) -> str:
    if not block.text:
        return f'<p class="none">{xml_text(": ".join(filter(None, (block.label, block.description))))}</p>'
    html = re.sub(r"<(/?)math\b[^<>]*>", r"<\1code>", with_maths_escaped(block.html))
    html = re.sub(r"<input\b[^<>]*>", lambda field: escape(html_to_text(field[0])) + " ", html)
    clean = nh3.clean(xml_safe(html), tags=_TAGS, attributes=_ATTRIBUTES, link_rel=None)
    # The reviewer must see all that the other files hold.
    is_complete = [*filter(str.isalnum, html_to_text(clean))] == [*filter(str.isalnum, block.text)]
    return clean if is_complete else f"<p>{xml_text(block.text)}</p>".replace("\n", "<br>")
