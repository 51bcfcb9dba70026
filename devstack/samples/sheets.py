"""Pages that are too large to be read in one piece, as PDFs, each with its text in reading order."""

import io
import random
import textwrap
from dataclasses import dataclass

import pikepdf

from devstack.samples.prose import WORDS, prose

A1 = (1684, 2384)
_MARGIN = 60


@dataclass(frozen=True)
class Printed:
    """A line of text. Its size, and its baseline's start from the page's top left corner, are in points."""

    text: str
    x: float
    y: float
    size: float


@dataclass(frozen=True)
class Sheet:
    size: tuple[float, float]
    lines: list[Printed]
    font: str = "Helvetica"

    @property
    def words(self) -> list[str]:
        return [word for line in self.lines for word in line.text.split()]

    def pdf(self) -> bytes:
        output, height = io.BytesIO(), self.size[1]
        with pikepdf.new() as document:
            page = document.add_blank_page()
            page.MediaBox = [0, 0, *self.size]
            name = pikepdf.Name
            font = pikepdf.Dictionary(Type=name.Font, Subtype=name.Type1, BaseFont=name(f"/{self.font}"))
            page.add_resource(font, name.Font, name.F)
            shown = (f"BT /F {one.size} Tf {one.x} {height - one.y} Td ({one.text}) Tj ET" for one in self.lines)
            page.contents_add("\n".join(shown).encode())
            document.save(output, deterministic_id=True)
        return output.getvalue()


def newspaper(
    columns: int, rows: int, *, size: tuple[int, int] = A1, points: float = 8, headline: float = 110
) -> Sheet:
    """Columns of small print under a headline."""
    lines, top = [Printed("Harbour Gazette", _MARGIN, _MARGIN + headline, headline)], _MARGIN + 1.5 * headline
    for column in range(columns):
        text = prose(60 * rows, column).encode("ascii", "ignore").decode().rstrip(".")
        for row, line in enumerate(textwrap.wrap(text, 46)[:rows]):
            lines.append(Printed(line, _MARGIN + 24 * points * column, top + 1.25 * points * row, points))
    return Sheet(size, lines)


def receipt(rows: int) -> Sheet:
    """A till roll, 80 mm wide, with an item and its price on each row."""
    chance, lines = random.Random(0), []
    for row in range(rows):
        item = " ".join(chance.choices([word for word in WORDS if word.isascii()], k=2)).upper()
        price = f"{chance.randrange(10, 99)}.{chance.randrange(10, 99)}"
        lines += [Printed(item, 12, 30 + 12 * row, 9), Printed(price, 185, 30 + 12 * row, 9)]
    return Sheet((227, 50 + 12 * rows), lines, "Courier")
