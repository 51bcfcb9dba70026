"""Drawn pages that the second reader cannot judge, each with the reply that a faultless model would give."""

import io
from html import escape
from pathlib import Path

import matplotlib
from matplotlib.mathtext import math_to_image
from PIL import Image, ImageDraw, ImageFont

from pagefleet.schemas.results import Block

_DATA = Path(matplotlib.get_data_path())
_SIZE, _LINE_PITCH = (1300, 900), 60
_RUSSIAN = (
    "Суд рассмотрел жалобу арендатора 14 марта 2019 года",
    "и установил, что срок оплаты нарушен не был. Ответчик",
    "обязан вернуть залог в сумме 25000 рублей, а также",
    "возместить расходы на представителя. Решение может быть",
    "обжаловано в течение месяца со дня его принятия.",
)
_GREEK = (
    "Το δικαστήριο εξέτασε την έφεση του μισθωτή και",
    "έκρινε ότι η προθεσμία των 30 ημερών τηρήθηκε.",
    "Ο εναγόμενος οφείλει να επιστρέψει την εγγύηση.",
)
_ARABIC = (
    "نظرت المحكمة في استئناف المستأجر وقررت أن المهلة لم تنته",
    "وعلى المدعى عليه أن يرد مبلغ التأمين خلال 30 يوما من تاريخ الحكم",
    "ويجوز الطعن في هذا القرار أمام المحكمة العليا",
)
_FORMULAS = (
    r"\int_0^\infty e^{-x^2}\,dx=\frac{\sqrt{\pi}}{2}",
    r"\sum_{k=1}^{n} k^3=\left(\frac{n(n+1)}{2}\right)^2",
    r"\lim_{h\to 0}\frac{\sin(x+h)-\sin x}{h}=\cos x",
)


def unjudgeable_pages() -> dict[str, tuple[Image.Image, list[Block]]]:
    scripts = {"Cyrillic": _RUSSIAN, "Greek": _GREEK, "Arabic": _ARABIC}
    return {name: _written(lines) for name, lines in scripts.items()} | {"maths": _maths(), "photograph": _photograph()}


def _written(lines: tuple[str, ...]) -> tuple[Image.Image, list[Block]]:
    page, font = Image.new("L", _SIZE, 255), ImageFont.truetype(_DATA / "fonts/ttf/DejaVuSans.ttf", 32)
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((100, 100 + _LINE_PITCH * row), line, 0, font)
    text, box = " ".join(lines), (90, 90, 1250, 100 + _LINE_PITCH * len(lines))
    return page, [Block(label="Text", bbox=box, text=text, html=f"<p>{text}</p>")]


def _maths() -> tuple[Image.Image, list[Block]]:
    page, blocks = Image.new("L", _SIZE, 255), []
    for row, formula in enumerate(_FORMULAS):
        math_to_image(f"${formula}$", file := io.BytesIO(), dpi=300, format="png")
        page.paste(drawn := Image.open(file).convert("L"), (300, top := 100 + 220 * row))
        box, html = (300, top, 300 + drawn.width, top + drawn.height), f'<math display="block">{escape(formula)}</math>'
        blocks.append(Block(label="Equation", bbox=box, text=formula, html=html))
    return page, blocks


def _photograph() -> tuple[Image.Image, list[Block]]:
    page = Image.new("RGB", _SIZE, "white")
    page.paste(photograph := Image.open(_DATA / "sample_data/grace_hopper.jpg"), (300, 100))
    box = (300, 100, 300 + photograph.width, 100 + photograph.height)
    return page, [Block(label="Picture", bbox=box, text="", html="", description="An officer in front of a flag.")]
