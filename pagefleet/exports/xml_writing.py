"""Text made fit for XML and HTML, and the page loop of the XML formats."""

import re
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path

from pagefleet.exports.material import Material, has_unplaced_text
from pagefleet.schemas.results import PageResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def xml_safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def xml_text(text: str) -> str:
    return escape(xml_safe(text))


def write_xml(
    material: Material, path: Path, head: str, markup: Callable[[PageResult], Iterable[str]], tail: str
) -> list[int]:
    """Returns the pages that have text with no place."""
    unplaced = []
    with path.open("w", encoding="utf-8") as file:
        file.write(head)
        for page in material.pages:
            file.writelines(markup(page))
            unplaced += [page.page] * has_unplaced_text(page)
        file.write(tail)
    return unplaced
