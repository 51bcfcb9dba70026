"""Generates the files in `scans/`: made-up documents, blurred, speckled and tilted as a scanner would.
It also generates the page that `pagefleet doctor` sends.

Run it with the folder that holds DejaVuSerif.ttf and DejaVuSerif-Bold.ttf as its argument.
"""

import sys
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from pagefleet.cli.doctor import KNOWN_PAGE, KNOWN_TEXT

DPI = 150
A4 = (1240, 1754)
LINE = 38

RULING = [
    "La società ricorrente chiede l'annullamento dell'ordinanza perché il termine non è stato rispettato. "
    "La città si è costituita in giudizio e ha già depositato le proprie memorie.",
    "Il ricorso è fondato. L'attività può quindi riprendere da lunedì, e le spese, pari a 1.250,00 euro, "
    "restano a carico della parte soccombente.",
    "Résumé: la requête est acceptée et la décision attaquée est annulée.",
    "Zusammenfassung: Die Gebühren für das Verfahren trägt die Behörde.",
    "Resumen: la resolución queda anulada a partir de mañana.",
]
LEFT_COLUMN = [
    "The county archive has finished moving its oldest court records to the new reading room. "
    "Visitors may order up to ten boxes a day.",
    "Most of the volumes were bound before the flood, and some of their pages are stained along the lower edge.",
]
RIGHT_COLUMN = [
    "Scanning begins in the spring with the registers of deeds. Each page will be checked against its image "
    "before it is published.",
    "The work should take three years, and the first results will be free to search from the autumn.",
]
TABLE = [
    ("Series", "Boxes", "Pages", "Cost"),
    ("Deeds", "120", "48,000", "960.00"),
    ("Wills", "45", "18,500", "370.00"),
    ("Rulings", "310", "124,250", "2,485.00"),
]


class Page:
    def __init__(self, fonts: Path) -> None:
        self._image = Image.new("L", A4, 246)
        self._draw = ImageDraw.Draw(self._image)
        self._body = ImageFont.truetype(fonts / "DejaVuSerif.ttf", 24)
        self._bold = ImageFont.truetype(fonts / "DejaVuSerif-Bold.ttf", 36)

    def title(self, text: str) -> None:
        self._draw.text((A4[0] / 2, 170), text, 25, self._bold, "mm")

    def paragraphs(self, paragraphs: list[str], left: int, characters: int) -> None:
        top = 280
        for paragraph in paragraphs:
            for line in textwrap.wrap(paragraph, characters):
                self._draw.text((left, top), line, 25, self._body)
                top += LINE
            top += LINE

    def table(self, rows: list[tuple[str, str, str, str]]) -> None:
        for index, row in enumerate(rows):
            top = 280 + 60 * index
            for column, cell in enumerate(row):
                left = 140 + 240 * column
                self._draw.rectangle((left, top, left + 240, top + 60), outline=60, width=2)
                self._draw.text((left + 24, top + 16), cell, 25, self._body)

    def clean(self) -> Image.Image:
        return self._image

    def scanned(self, tilt: float) -> Image.Image:
        tilted = self._image.rotate(tilt, Image.Resampling.BICUBIC, fillcolor=246).filter(ImageFilter.GaussianBlur(0.5))
        grain = np.random.default_rng(1).normal(0, 3, A4[::-1])
        return Image.fromarray((np.asarray(tilted) + grain).clip(0, 255).astype(np.uint8))


def main(fonts: Path, out: Path) -> None:
    ruling, newsletter, costs = Page(fonts), Page(fonts), Page(fonts)
    ruling.title("Sentenza numero 214")
    ruling.paragraphs(RULING, 140, 72)
    pages = [ruling.scanned(0.5), Page(fonts).scanned(0)]
    pages[0].save(out / "ruling.pdf", save_all=True, append_images=pages[1:], resolution=DPI, quality=55)

    newsletter.title("News from the County Archive")
    newsletter.paragraphs(LEFT_COLUMN, 110, 36)
    newsletter.paragraphs(RIGHT_COLUMN, 660, 36)
    newsletter.scanned(-0.8).save(out / "two-columns.jpg", quality=55, dpi=(DPI, DPI))

    costs.title("Cost of scanning")
    costs.table(TABLE)
    bilevel = costs.scanned(0.3).point(lambda grey: 255 * (grey > 150), "1")
    bilevel.save(out / "table.tif", compression="group4", dpi=(DPI, DPI))

    known = Page(fonts)
    known.paragraphs([KNOWN_TEXT], 140, 60)
    known.clean().save(KNOWN_PAGE, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(__file__).with_name("scans"))
