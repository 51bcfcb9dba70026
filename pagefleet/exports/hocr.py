"""hOCR 1.2, as XHTML."""

from collections.abc import Iterator
from pathlib import Path

from pagefleet.exports.inputs import ExportInput, blocks_of, lines_of, missing_boxes_note, words_of
from pagefleet.exports.xml_writing import write_xml, xml_text
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PICTURE_LABELS, Block, PageResult

_CLASSES = {
    "PageHeader": "ocr_header",
    "PageFooter": "ocr_footer",
    "Table": "ocr_table",
    "Caption": "ocr_caption",
    **dict.fromkeys((*PICTURE_LABELS, "Signature"), "ocr_image"),
}
_CAPABILITIES = " ".join(["ocr_page ocr_carea ocr_par ocr_line ocrx_word", *sorted(set(_CLASSES.values()))])
_HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml">
<head>
<title>{name}</title>
<meta http-equiv="Content-Type" content="text/html; charset=utf-8"/>
<meta name="ocr-system" content="pagefleet"/>
<meta name="ocr-capabilities" content="{capabilities}"/>
<meta name="ocr-number-of-pages" content="{pages}"/>
</head>
<body>
"""


def write_hocr(export: ExportInput, path: Path) -> Reason | None:
    document = export.document
    head = _HEAD.format(name=xml_text(document.name), capabilities=_CAPABILITIES, pages=len(document.pages))
    without_boxes = write_xml(export, path, head, _page, "</body>\n</html>\n")
    return missing_boxes_note(without_boxes, "that text is in paragraphs without a bbox")


def _page(page: PageResult) -> Iterator[str]:
    title = f"{_bbox((0, 0, page.width or 0, page.height or 0))}; ppageno {page.page - 1}"
    reasons = xml_text(" ".join(reason.code for reason in page.reasons))
    yield f'<div class="ocr_page" id="page_{page.page}" title="{title}" '
    yield f'data-status="{page.status}" data-reasons="{reasons}" data-rotation="{page.rotation}">\n'
    for block in blocks_of(page):
        yield from _block(block)
    yield "</div>\n"


def _block(block: Block) -> Iterator[str]:
    if block.bbox is None:
        yield f'<p class="ocr_par">{xml_text(block.text)}</p>\n'
        return
    yield f'<div class="{_CLASSES.get(block.label, "ocr_carea")}" title="{_bbox(block.bbox)}">'
    if lines := lines_of(block):
        yield f'<p class="ocr_par" title="{_bbox(block.bbox)}">\n'
        for line in lines:
            confidence = "" if line.confidence is None else f"; x_wconf {round(100 * line.confidence)}"
            words = (
                f'<span class="ocrx_word" title="{_bbox(word.bbox)}{confidence}">{xml_text(word.text)}</span>'
                for word in words_of(line)
            )
            yield f'<span class="ocr_line" title="{_bbox(line.bbox)}">{" ".join(words)}</span>\n'
        yield "</p>"
    yield "</div>\n"


def _bbox(box: Box) -> str:
    return "bbox {} {} {} {}".format(*box)
