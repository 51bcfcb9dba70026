"""The transcribed scans, split by book, and the reply that a faultless model would give for each."""

import json
import math
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from html import escape
from itertools import pairwise
from pathlib import Path
from statistics import median

from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block
from pagefleet.text.layout.lines import enclose
from pagefleet.text.markup import html_to_text

DPI = 192
_CORRECTIONS = Path(__file__).with_name("corrections.toml")
_GRID = 500  # A model's boxes are rounded to a grid this fine, or finer.


@dataclass(frozen=True)
class TrueLine:
    text: str
    box: Box | None


@dataclass(frozen=True)
class Paragraph:
    label: str
    lines: list[TrueLine]
    fixed_box: Box | None = None
    """If None, the box is that of the lines, so it shrinks when the last ones are left out."""


@dataclass(frozen=True)
class Scan:
    path: Path
    book: str
    paragraphs: list[Paragraph] = field(repr=False)
    is_held_out: bool = False

    @property
    def text(self) -> str:
        return "\n".join(line.text for paragraph in self.paragraphs for line in paragraph.lines)

    @property
    def is_incomplete(self) -> bool:
        return self.path.stem in tomllib.loads(_CORRECTIONS.read_text(encoding="utf-8"))["incomplete"]

    def corrected(self) -> "Scan":
        """With the transcription's own mistakes put right."""
        corrections, paragraphs = tomllib.loads(_CORRECTIONS.read_text(encoding="utf-8")), self.paragraphs
        if self.path.stem in corrections["out_of_order"]:
            lines = sorted(
                (line for one in paragraphs for line in one.lines), key=lambda line: line.box[1] if line.box else 0
            )
            paragraphs = [Paragraph("Text", part) for part in _paragraphs(lines)]
        pairs = corrections.get(self.path.stem, {})
        assert all(self.text.count(wrong) == 1 for wrong in pairs), f"a correction of {self.path.name} does not apply"

        def correct(line: TrueLine) -> TrueLine:
            for wrong, right in pairs.items():
                line = replace(line, text=line.text.replace(wrong, right))
            return line

        return replace(self, paragraphs=[replace(one, lines=[*map(correct, one.lines)]) for one in paragraphs])


def load_scans(corpus: Path) -> list[Scan]:
    """Every second book, in alphabetical order, is held out. No threshold was chosen on those."""
    scans = [_with_boxes(path) for path in sorted((corpus / "pages").glob("*.json"))]
    for entry in json.loads((corpus / "manifest.json").read_text(encoding="utf-8")):
        if entry["path"].startswith("accuracy/"):
            lines = (corpus / entry["truth"]).read_text(encoding="utf-8").splitlines()
            paragraph = Paragraph("Text", [TrueLine(text, None) for text in lines if text.strip()])
            scans.append(Scan(corpus / entry["path"], _book(entry["source"]), [paragraph]))
    held_out = sorted({scan.book for scan in scans})[1::2]
    return [replace(scan, is_held_out=scan.book in held_out) for scan in scans]


def _book(source: str) -> str:
    """The folder in the source's data, or else the file's name without its page number."""
    path = Path(source.split(": ")[1].split(" (")[0])
    return (path.parent.name if path.parts[0] == "data" else re.sub(r"_\d$", "", path.stem)).lower()


def _with_boxes(path: Path) -> Scan:
    page, paragraphs = json.loads(path.read_text(encoding="utf-8")), []
    for block in page["blocks"]:
        lines = [TrueLine(line["text"], tuple(line["bbox"])) for line in block["lines"]]
        parts = [Paragraph(block["label"], part) for part in _paragraphs(lines)]
        paragraphs += parts or [Paragraph(block["label"], [], tuple(block["bbox"]))]
    return Scan(path.with_suffix(".jpg"), _book(page["source"]), paragraphs)


def _paragraphs(lines: list[TrueLine]) -> Iterator[list[TrueLine]]:
    """A transcribed block is a whole column. It is split where a line is indented, as a model would split it."""
    boxes = [line.box for line in lines if line.box]
    height = median(bottom - top for _, top, _, bottom in boxes) if boxes else 0
    indented = [
        index
        for index, (above, box) in enumerate(pairwise(boxes), 1)
        if box[0] - above[0] > height / 2 and box[1] - above[1] > height / 2
    ]
    yield from (lines[start:end] for start, end in pairwise([0, *indented, len(lines)]) if end > start)


def as_blocks(paragraphs: list[Paragraph], page: RenderedPage, *, with_boxes: bool = True) -> list[Block]:
    blocks = []
    for paragraph in paragraphs:
        text = re.sub(r"(?<=\w)[-¬]\n", "", "\n".join(line.text for line in paragraph.lines)).replace("\n", " ")
        html = _table(paragraph.lines) if paragraph.label == "Table" else f"<p>{escape(text)}</p>"
        boxes = [line.box for line in paragraph.lines if line.box]
        box = paragraph.fixed_box or (enclose(boxes) if boxes else None)
        bbox = _on_grid(upright(box, page), page) if box and with_boxes else None
        if text or paragraph.label == "Picture":
            blocks.append(Block(label=paragraph.label, bbox=bbox, text=html_to_text(html), html=html))
    return blocks


def _table(rows: list[TrueLine]) -> str:
    cells = (escape(row.text).replace("\t", "</td><td>") for row in rows)
    return "<table>" + "".join(f"<tr><td>{row}</td></tr>" for row in cells) + "</table>"


def upright(box: Box, page: RenderedPage) -> Box:
    """A box of the scan, on the page as it is after deskewing."""
    cos, sin = math.cos(math.radians(page.rotation)), math.sin(math.radians(page.rotation))
    determinant = cos * cos - sin * sin
    width = (page.width * abs(cos) - page.height * abs(sin)) / determinant
    height = (page.height * abs(cos) - page.width * abs(sin)) / determinant
    corners = [(x - width / 2, y - height / 2) for x in box[::2] for y in box[1::2]]
    points = [
        (round(x * cos - y * sin + page.width / 2), round(x * sin + y * cos + page.height / 2)) for x, y in corners
    ]
    return enclose([point * 2 for point in points])


def _on_grid(box: Box, page: RenderedPage) -> Box:
    sides = (page.width, page.height) * 2
    x0, y0, x1, y1 = (round(round(edge * _GRID / side) * side / _GRID) for edge, side in zip(box, sides, strict=True))
    return x0, y0, x1, y1
