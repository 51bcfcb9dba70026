"""Drawn pages with charts, pictures, equations, stamps and signatures, and with things that only look like them."""

import textwrap
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont

from devstack.samples.prose import prose

LEFT, RIGHT = 120, 1180
YEARS, VALUES = ("2027", "2028", "2029", "2030"), (35, 72, 54, 88)
CELLS = (("Item", "Count", "Price"), ("Rope", "14", "9.50"), ("Paint", "3", "27.40"), ("Flares", "8", "16.75"))


class Sheet:
    """A page that is drawn from the top down. `y` is where the next thing goes."""

    def __init__(self, font: str | None = None, size: int = 28, seed: int = 0) -> None:
        self._font, self.size, self._random, self.y = font, size, np.random.default_rng(seed), 140
        self._image = Image.new("RGB", (1300, 2400), "white")
        self.draw = ImageDraw.Draw(self._image)

    def image(self) -> Image.Image:
        return self._image.crop((0, 0, self._image.width, self.y + 140))

    def font(self, scale: float = 1) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
        size = scale * self.size
        return ImageFont.truetype(self._font, size) if self._font else ImageFont.load_default(size)

    def text(self, x: float, y: float, text: str, anchor: str = "lm") -> None:
        self.draw.text((x, y), text, "black", self.font(), anchor)

    def lines(self, *lines: str, x: int = LEFT) -> "Sheet":
        for line in lines:
            self.text(x, self.y, line)
            self.y += round(1.5 * self.size)
        return self

    def paragraph(self) -> "Sheet":
        text = prose(400, int(self._random.integers(99)))
        letters = (RIGHT - LEFT) * len(text) / self.font().getlength(text)
        self.lines(*textwrap.wrap(text, int(letters))[:3]).y += self.size
        return self

    def chart(self, kind: str) -> "Sheet":
        """The kinds are bars, outlines, values (bars with no axis) and line."""
        left, base = 300, self.y + 400
        if kind != "values":
            self.draw.line([(left, self.y), (left, base), (left + 700, base)], "black", 2)
            for tick in range(0, 101, 25):
                self.text(left - 16, base - 4 * tick, str(tick), "rm")
        tops = [(left + 100 + 160 * index, base - 4 * value) for index, value in enumerate(VALUES)]
        for (x, top), year, value in zip(tops, YEARS, VALUES, strict=True):
            if kind != "line":
                self.draw.rectangle(
                    (x - 45, top, x + 45, base), None if kind == "outlines" else "steelblue", "black", 2
                )
            self.text(x, top - self.size, str(value), "mm")
            self.text(x, base + self.size, year, "mm")
        if kind == "line":
            self.draw.line(tops, "firebrick", 3)
        self.y = base + 4 * self.size
        return self

    def horizontal_bars(self, *, outlined: bool = False) -> "Sheet":
        """Outlined bars have a scale, and solid ones have none."""
        top = self.y
        for year, value in zip(YEARS, VALUES, strict=True):
            self.text(300, self.y + 20, year, "rm")
            self.draw.rectangle((320, self.y, 320 + 7 * value, self.y + 40), None if outlined else "grey", "grey", 2)
            self.text(340 + 7 * value, self.y + 20, str(value))
            self.y += 64
        if outlined:
            self.draw.line([(320, top), (320, self.y), (1020, self.y)], "black", 2)
            self.y += self.size
            for tick in range(0, 101, 25):
                self.text(320 + 7 * tick, self.y, str(tick), "mm")
        self.y += 2 * self.size
        return self

    def photo(self) -> "Sheet":
        blobs = Image.fromarray(self._random.integers(20, 200, (6, 10, 3), np.uint8))
        self._image.paste(blobs.resize((500, 300), Image.Resampling.BICUBIC), (400, self.y))
        self.y += 300 + 2 * self.size
        return self

    def table(self, rows: Sequence[Sequence[str]] = CELLS, shade: str | None = None) -> "Sheet":
        for number, row in enumerate(rows):
            for column, cell in enumerate(row):
                box = (LEFT + 340 * column, self.y, LEFT + 340 * (column + 1), self.y + 70)
                self.draw.rectangle(box, shade if number % 2 == 0 else None, "black", 2)
                self.text(box[0] + 20, self.y + 35, cell)
            self.y += 70
        self.y += 2 * self.size
        return self

    def equation(self, *terms: str | tuple[str, str], number: str = "") -> "Sheet":
        """A pair is a fraction."""
        x, self.y = 380.0, self.y + self.size
        for term in terms:
            parts = [term] if isinstance(term, str) else term
            length = max(map(self.font().getlength, parts))
            for part, offset in zip(parts, (0,) if len(parts) == 1 else (-0.75, 0.75), strict=True):
                self.text(x + length / 2, self.y + offset * self.size, part, "mm")
            if len(parts) > 1:
                self.draw.line((x - 4, self.y, x + length + 4, self.y), "black", 2)
            x += length + self.size
        self.text(RIGHT - 60, self.y, number, "rm")
        self.y += 3 * self.size
        return self

    def scrawl(self, x: int = 700, length: int = 340, colour: str = "navy") -> "Sheet":
        """Loops of a pen, in words that each begin with a tall one."""
        loops = length // 22
        heights = self._random.uniform(6, 18, loops)
        heights[::6] = self._random.uniform(28, 40, len(heights[::6]))
        turn = np.linspace(0, loops, 30 * loops, endpoint=False)
        rise = heights[turn.astype(int)] * (1 - np.cos(2 * np.pi * turn))
        points = np.column_stack([x + 22 * turn + 11 * np.sin(2 * np.pi * turn) + 0.4 * rise, self.y + 62 - rise])
        for word in np.array_split(points, range(180, len(points), 180)):
            self.draw.line(word[:-8].ravel().tolist(), colour, 3, "curve")
        self.y += 105
        return self

    def stamp(self, *lines: str, angle: float = 0, shape: str = "", colour: str = "crimson") -> "Sheet":
        """The shapes are box and ring."""
        stamp = Image.new("RGB", (440, 340), "white")
        draw = ImageDraw.Draw(stamp)
        draw.multiline_text((220, 170), "\n".join(lines), colour, self.font(1.25), "mm", 14, "center")
        if shape == "box":
            draw.rectangle((60, 100, 380, 240), None, colour, 4)
        if shape == "ring":
            draw.ellipse((70, 20, 370, 320), None, colour, 4)
        box = (720, self.y - 20, 1160, self.y + 320)
        tilted = stamp.rotate(angle, Image.Resampling.BICUBIC, fillcolor="white")
        self._image.paste(ImageChops.multiply(self._image.crop(box), tilted), box)
        self.y += 360
        return self


def scanned(image: Image.Image, angle: float = 0.8) -> Image.Image:
    """Grey, skewed, soft and noisy."""
    skewed = np.asarray(image.convert("L").rotate(angle, Image.Resampling.BICUBIC, fillcolor=255))
    noise = np.random.default_rng(0).normal(0, 5, skewed.shape)
    return Image.fromarray((20 + 0.84 * cv2.GaussianBlur(skewed, (0, 0), 0.7) + noise).clip(0, 255).astype(np.uint8))
