"""Escaping text for XML and HTML, and the loop over pages that the XML formats share."""

import re
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path

from pagefleet.exports.inputs import ExportInput, has_text_without_box
from pagefleet.schemas.results import PageResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def xml_safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def xml_text(text: str) -> str:
    return escape(xml_safe(text))


def write_xml(
    export: ExportInput, path: Path, head: str, markup: Callable[[PageResult], Iterable[str]], tail: str
) -> list[int]:
    """Returns the pages that have text without a bounding box."""
    without_boxes = []
    with path.open("w", encoding="utf-8") as file:
        file.write(head)
        for page in export.pages:
            file.writelines(markup(page))
            without_boxes += [page.page] * has_text_without_box(page)
        file.write(tail)
    return without_boxes
