"""Scans with results whose boxes match their print and whose mistakes are known, for trying the review tools."""

import hashlib
from collections.abc import Sequence
from html import escape
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from devstack.samples.files import encode
from pagefleet.config import load_config
from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.schemas.base import Box
from pagefleet.schemas.options import Options
from pagefleet.schemas.reasons import Disagreement, Reason
from pagefleet.schemas.results import Block, DocumentResult, PageResult, PageStatus, TextLine
from pagefleet.text.layout.lines import enclose
from pagefleet.text.markup import html_to_text

SIZE = 1200, 1700
_LETTER, _PITCH = 24, 36


class Sheet:
    """A page that is printed block by block. Each method returns the block that a perfect reader would."""

    def __init__(self) -> None:
        self.image, self._font = Image.new("L", SIZE, 255), ImageFont.load_default(_LETTER)

    def paragraph(self, left: int, top: int, *texts: str) -> Block:
        lines = [self.line(left, top + row * _PITCH, text) for row, text in enumerate(texts)]
        return _block("Text", f"<p>{escape(' '.join(texts))}</p>", lines)

    def table(self, left: int, top: int, rows: Sequence[Sequence[str]]) -> Block:
        cells = ((x, y, text) for y, row in enumerate(rows) for x, text in enumerate(row) if text)
        lines = [self.line(left + 220 * x, top + _PITCH * y, text) for x, y, text in cells]
        html = "".join("<tr>" + "".join(f"<td>{escape(text)}</td>" for text in row) + "</tr>" for row in rows)
        return _block("Table", f"<table>{html}</table>", lines)

    def line(self, left: int, top: int, text: str) -> TextLine:
        ImageDraw.Draw(self.image).text((left, top), text, 0, self._font)
        boxes, x = [], float(left)
        for word in text.split():
            boxes.append((round(x), top, round(x + self._font.getlength(word)), top + _LETTER + 4))
            x += self._font.getlength(f"{word} ")
        return TextLine(text=text, bbox=enclose(boxes), words=boxes)


def _block(label: str, html: str, lines: list[TextLine]) -> Block:
    box = enclose([line.bbox for line in lines])
    return Block(label=label, bbox=box, text=html_to_text(html), html=html, lines=lines)


def misread(block: Block, line: int, word: int, wrong: str) -> Disagreement:
    """Changes one word of the block, or drops it if `wrong` is empty."""
    printed = block.lines[line]
    words, place = printed.text.split(), printed.words[word]
    right, words[word] = words[word], wrong
    before, printed.text = printed.text, " ".join(filter(None, words))
    printed.words = [box for box, text in zip(printed.words, words, strict=True) if text]
    block.html = block.html.replace(escape(before), escape(printed.text), 1)
    block.text = html_to_text(block.html)
    return Disagreement(place=place, model_text=wrong, second_text=right)


def disputed(code: str, *disagreements: Disagreement) -> Reason:
    places: list[Box] = [one.place for one in disagreements]
    return Reason(code=code, message="The readers differ.", places=places, disagreements=list(disagreements))


def page_of(number: int, status: PageStatus, risk: float, blocks: list[Block], *reasons: Reason) -> PageResult:
    text, (width, height) = "\n\n".join(block.text for block in blocks), SIZE
    fields = {"page": number, "status": status, "risk": risk, "text": text, "blocks": blocks, "reasons": reasons}
    return PageResult.model_validate(fields | {"width": width, "height": height, "model": "surya"})


def ruling() -> tuple[bytes, list[PageResult]]:
    """Five pages: disputed, in two long columns, cut off, failed and correct."""
    first, second, third, fourth, fifth = sheets = [Sheet() for _ in range(5)]
    lines = "The landlord claims 4,250 pounds, of which 250", "are costs. The tenant did not pay 260 in time."
    claim = first.paragraph(100, 150, *lines)
    table = first.table(100, 400, [("Series", "Boxes", "Cost"), ("Deeds", "120", "960"), ("Wills", "", "370")])
    lost = first.line(100, 700, "Costs are reserved")
    end = first.paragraph(100, 1500, "The appeal is upheld.")
    numbers = disputed("number_differs", misread(claim, 1, 7, "250"), misread(table, 5, 0, "980"))
    missing = Disagreement(place=lost.bbox, model_text="", second_text=lost.text)
    columns = [
        second.paragraph(80 + 560 * (index // 20), 60 + 80 * (index % 20), f"Clause {index + 1} is", "two lines long.")
        for index in range(40)
    ]
    smudge = Reason(code="smudged", message="A blot may hide some text.", places=[columns[0].lines[1].words[1]])
    cut = third.paragraph(100, 150, "This page begins well")
    third.line(100, 186, "and was never finished.")
    fourth.line(100, 150, "Nobody read this.")
    pages = [
        page_of(
            1, "suspect", 0.3, [claim, table, end], numbers, disputed("text_missing", misread(claim, 1, 5, ""), missing)
        ),
        page_of(2, "suspect", 0.05, columns, smudge),
        page_of(3, "truncated", 0.5, [cut], Reason(code="cut_off", message="The reply reached max_tokens.")),
        page_of(4, "failed", 1, [], Reason(code="server_error", message="The server failed.")),
        page_of(5, "ok", 0, [fifth.paragraph(100, 150, "All is well here.")]),
    ]
    pages[3].width = pages[3].height = None
    images = [sheet.image for sheet in sheets]
    return encode(images[0], "TIFF", save_all=True, append_images=images[1:], compression="tiff_lzw"), pages


def store(folder: Path, name: str, scan: Path, pages: list[PageResult], **options: object) -> DocumentResult:
    """Writes only the document.json."""
    settings, sha256 = load_config(None).settings_for(Options.of(options)), hashlib.sha256(scan.read_bytes())
    document = assemble(DocumentFacts("id", name, scan.as_uri(), settings, sha256.hexdigest(), len(pages)), pages)
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / "document.json").write_text(document.model_dump_json(), encoding="utf-8")
    return document
