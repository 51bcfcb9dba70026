"""surya 2.5's reply format. A block opens with `<|Label|><|x0|><|y0|><|x1|><|y1|>`, and lasts until the next one.

The model may also write a block as a div, which is the only form that surya 2 knows.
"""

import re
from collections.abc import Callable

from pagefleet.ocr.engines.served.adapter import ParsedPage
from pagefleet.ocr.engines.served.compact_tables import with_standard_tables
from pagefleet.ocr.engines.served.divs import parse_divs
from pagefleet.schemas.results import Block
from pagefleet.text.markup import (
    html_to_text,
    leaves_an_element_open,
    top_level_divs,
    with_maths_escaped,
    without_unfinished_tag,
)

_NUMBER = r"<\|[0-9]{1,4}\|>"
_HEADER = re.compile(rf"<\|([A-Z][A-Za-z-]{{2,30}})\|>((?:{_NUMBER})*)")
_INNER_BOX = re.compile(rf"<\|box\|>(?:{_NUMBER})*")
_STRAY_NUMBER = re.compile(_NUMBER)
# llama-server returns the end token as text, and under another name for this model.
_END = re.compile(r"(?:\n```)?\s{0,9}(?:<\|im_end[|!]>|<\|endoftext\|>)?\s{0,9}\Z")
_UNFINISHED_TOKEN = re.compile(r"<\|[\w-]{0,30}\|?\Z")

ParseDiv = Callable[[str, bool], Block | None]
"""It takes one div, and whether the model wrote it in the compact form."""


def parse_compact(reply: str, parse_div: ParseDiv) -> ParsedPage:
    if "<|" not in reply:
        return parse_divs(reply, lambda div: parse_div(standard_html(div), False))
    whole = _END.sub("", reply, count=1)
    reply = without_unfinished_tag(_UNFINISHED_TOKEN.sub("", whole))
    page = ParsedPage(malformed=reply != whole)
    headers = list(_HEADER.finditer(reply))
    starts = [*(header.start() for header in headers), len(reply)]
    _add_divs(page, reply, slice(0, starts[0]), parse_div)
    for header, limit in zip(headers, starts[1:], strict=True):
        html, end = _content(reply, header.end(), limit)
        edges = re.findall("[0-9]+", header[2])
        div = f'<div data-bbox="{" ".join(edges)}" data-label="{header[1]}">{standard_html(html)}</div>'
        block = parse_div(div, True)
        page.recognised |= block is not None
        page.malformed |= block is None or leaves_an_element_open(html) or _has_stray_numbers(html)
        if block := block or _without_box(html):
            page.blocks.append((block, slice(header.start(), end)))
        _add_divs(page, reply, slice(end, limit), parse_div)
    return page


def standard_html(html: str) -> str:
    """A block's content without the compact form's tokens, and with its tables in full."""
    if "<|" in html:
        html = _UNFINISHED_TOKEN.sub("", _END.sub("", html, count=1))
        html = _STRAY_NUMBER.sub("", _INNER_BOX.sub("", _HEADER.sub(" ", html)))
    return with_standard_tables(with_maths_escaped(html))


def _content(reply: str, start: int, limit: int) -> tuple[str, int]:
    """A block's HTML, and where it ends. It has a closing tag only if a block in the form of a div follows."""
    opening = "<div>"
    span, is_closed = [*top_level_divs(opening + reply[start:limit])][1]
    end = start + span.stop - len(opening)
    return reply[start : reply.rindex("<", start, end) if is_closed else end], end


def _add_divs(page: ParsedPage, reply: str, part: slice, parse_div: ParseDiv) -> None:
    found = parse_divs(reply[part], lambda div: parse_div(standard_html(div), False))
    for block, span in found.blocks:
        if kept := block if block.bbox else _without_box(block.html):
            page.blocks.append((kept, slice(part.start + span.start, part.start + span.stop)))
    page.recognised |= found.recognised
    page.malformed |= found.malformed or _has_stray_numbers(reply[part])


def _has_stray_numbers(html: str) -> bool:
    """They are what is left of a header, so the text after them is in the wrong block."""
    return bool(_STRAY_NUMBER.search(_INNER_BOX.sub("", html)))


def _without_box(html: str) -> Block | None:
    html = standard_html(html).strip()
    return Block(label="Text", bbox=None, text=text, html=html) if (text := html_to_text(html)) else None
