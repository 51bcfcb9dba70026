"""ALTO 4."""

from collections.abc import Iterator
from pathlib import Path

from pagefleet.exports.inputs import ExportInput, blocks_of, lines_of, missing_boxes_note, words_of
from pagefleet.exports.xml_writing import write_xml, xml_text
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PICTURE_LABELS, Block, PageResult, TextLine

_TEXT_LABELS = ("SectionHeader", "PageHeader", "PageFooter", "Table", "ListGroup", "Caption", "Footnote", "Equation")
_LABELS = (*_TEXT_LABELS, *PICTURE_LABELS, "Stamp", "Signature")
_QUALITIES = {"ok": "OK", "blank": "OK", "failed": "Missing", "not_read": "Missing"}
_HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<alto xmlns="http://www.loc.gov/standards/alto/ns-v4#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
 xsi:schemaLocation="http://www.loc.gov/standards/alto/ns-v4# http://www.loc.gov/standards/alto/v4/alto-4-2.xsd">
<Description>
<MeasurementUnit>pixel</MeasurementUnit>
<sourceImageInformation><fileName>{name}</fileName></sourceImageInformation>
<Processing ID="reading"><processingSoftware><softwareName>pagefleet</softwareName></processingSoftware></Processing>
</Description>
<Tags>{tags}</Tags>
<Layout>
"""


def write_alto(export: ExportInput, path: Path) -> Reason | None:
    tags = "".join(f'<LayoutTag ID="{label}" LABEL="{label}"/>' for label in _LABELS)
    head = _HEAD.format(name=xml_text(export.document.name), tags=tags)
    without_boxes = write_xml(export, path, head, _page, "</Layout>\n</alto>\n")
    return missing_boxes_note(without_boxes, "its lines and words have no position")


def _page(page: PageResult) -> Iterator[str]:
    size = f' WIDTH="{page.width}" HEIGHT="{page.height}"' if page.width and page.height else ""
    detail = xml_text(" ".join([page.status, *(reason.code for reason in page.reasons)]))
    yield f'<Page ID="page_{page.page}" PHYSICAL_IMG_NR="{page.page}"{size} '
    yield f'QUALITY="{_QUALITIES.get(page.status, "Damaged")}" QUALITY_DETAIL="{detail}">\n'
    yield f'<PrintSpace HPOS="0" VPOS="0"{size}>\n'
    for number, block in enumerate(blocks_of(page), 1):
        yield from _block(block, f"block_{page.page}_{number}")
    yield "</PrintSpace>\n</Page>\n"


def _block(block: Block, name: str) -> Iterator[str]:
    if not block.text and block.label in ("Text", "ListGroup", "SectionHeader", "Caption", "Footnote"):
        return  # Such as one whose invented text a person has removed.
    if not block.text:
        yield f'<Illustration ID="{name}"{_position(block.bbox)} TYPE="{xml_text(block.label)}"/>\n'
        return
    tag = f' TAGREFS="{block.label}"' if block.label in _LABELS else ""
    yield f'<TextBlock ID="{name}"{_position(block.bbox)}{tag}>\n'
    for line in lines_of(block):
        strings = (_string(word.text, word.bbox, line) for word in words_of(line))
        yield f"<TextLine{_position(line.bbox)}>{'<SP/>'.join(strings)}</TextLine>\n"
    for words in filter(None, map(str.split, block.text.splitlines() if block.bbox is None else ())):
        yield f"<TextLine>{'<SP/>'.join(_string(word, None, None) for word in words)}</TextLine>\n"
    yield "</TextBlock>\n"


def _string(text: str, box: Box | None, line: TextLine | None) -> str:
    confidence = f' WC="{line.confidence}"' if line and line.confidence is not None else ""
    return f'<String CONTENT="{xml_text(text)}"{_position(box)}{confidence}/>'


def _position(box: Box | None) -> str:
    return f' HPOS="{box[0]}" VPOS="{box[1]}" WIDTH="{box[2] - box[0]}" HEIGHT="{box[3] - box[1]}"' if box else ""
