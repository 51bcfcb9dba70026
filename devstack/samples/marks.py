"""Drawn pages with tick boxes, comb fields, strikes, lone signs, drop capitals and stamps."""

from collections.abc import Sequence

from PIL import Image, ImageChops, ImageDraw, ImageFont

_SCALE = 2  # Pages are drawn at twice their size and reduced, which smooths the strokes.
_MARGIN = 2  # Like every length here, it is in font sizes.


class Sheet:
    """Each method draws under what is already there."""

    def __init__(
        self, size: int = 28, font: str | None = None, stroke: float = 0.07, rule_colour: str = "black"
    ) -> None:
        self._size, self._font_file, self._rule_colour = _SCALE * size, font, rule_colour
        self._stroke = max(1, round(stroke * self._size))
        self._image = Image.new("RGB", (38 * self._size, 30 * self._size), "white")
        self._draw = ImageDraw.Draw(self._image)
        self._baseline = 3.0

    def image(self) -> Image.Image:
        return self._image.crop((0, 0, self._image.width, round((self._baseline + 2) * self._size))).reduce(_SCALE)

    def prose(self, *lines: str) -> "Sheet":
        for line in lines:
            self._write(_MARGIN, line)
            self._baseline += 1.4
        return self

    def options(self, *items: str, side: float = 1.0, is_round: bool = False) -> "Sheet":
        """An item is a label, or one of [], [cross], [tick], [dot], [solid], [speck] and [7]."""
        x: float = _MARGIN
        for item in items:
            if item.startswith("["):
                self._option(x, item[1:-1], side, is_round)
                x += side + 0.5
            else:
                x = self._write(x, item) + 1
        self._baseline += side + 1
        return self

    def comb(self, label: str, text: str, style: str = "joined", pitch: float = 1.4) -> "Sheet":
        """The style is joined, apart, or teeth for a rule with short teeth and no lid."""
        self._write(_MARGIN, label)
        top, bottom = self._baseline - 1.15, self._baseline + 0.4
        for index, character in enumerate(text):
            left = 12 + index * pitch
            right = left + pitch - (0.25 if style == "apart" else 0)
            high = bottom - 0.5 if style == "teeth" else top
            self._line((left, high), (left, bottom), (right, bottom), (right, high))
            if style != "teeth":
                self._line((left, top), (right, top))
            self._write((left + right) / 2, character, anchor="ms")
        self._baseline += 2.5
        return self

    def ruled(self, before: str, words: str, after: str, heights: Sequence[float] = (0.27, 0.27)) -> "Sheet":
        """The stroke begins and ends at these heights above the baseline."""
        start = self._write(_MARGIN, before)
        end = self._write(start, words)
        self._write(end, after)
        self._line((start, self._baseline - heights[0]), (end, self._baseline - heights[1]))
        self._baseline += 1.4
        return self

    def table(self, *rows: Sequence[str], pitch: float = 6, has_rules: bool = False) -> "Sheet":
        for row in rows:
            for index, cell in enumerate(row):
                left, top, bottom = _MARGIN + index * pitch, self._baseline - 1.2, self._baseline + 0.5
                self._write(left + pitch / 2, cell, anchor="ms")
                if has_rules:
                    self._line((left, top), (left + pitch, top), (left + pitch, bottom), (left, bottom), (left, top))
            self._baseline += 1.7
        self._baseline += 1
        return self

    def drop_capital(self, letter: str, *lines: str, depth: int = 3) -> "Sheet":
        drop = 1.4 * (depth - 1)
        font = self._font((drop + 0.7) / 0.7)
        left, _, right, _ = font.getbbox(letter, anchor="ls")
        self._draw.text((_MARGIN * self._size - left, (self._baseline + drop) * self._size), letter, 0, font, "ls")
        for index, line in enumerate(lines):
            self._write(_MARGIN + ((right - left) / self._size + 0.2 if index < depth else 0), line)
            self._baseline += 1.4
        return self

    def stamp(self, *lines: str, colour: str = "#c02030", degrees: float = 12, size: float = 1.6) -> "Sheet":
        """It lies over the last lines that were drawn."""
        font, text = self._font(size), "\n".join(lines)
        layer = Image.new("RGB", self._image.size, "white")
        draw, centre = ImageDraw.Draw(layer), (16 * self._size, (self._baseline - 4) * self._size)
        draw.text(centre, text, colour, font, "mm", self._size // 2, "center", stroke_width=self._size // 30)
        x0, y0, x1, y1 = draw.textbbox(centre, text, font, "mm", self._size // 2, "center")
        pad = 0.7 * self._size
        draw.rectangle((x0 - pad, y0 - pad, x1 + pad, y1 + pad), outline=colour, width=2 * self._stroke)
        layer = layer.rotate(degrees, Image.Resampling.BILINEAR, center=centre, fillcolor="white")
        self._image.paste(ImageChops.multiply(self._image, layer))
        return self

    def _option(self, left: float, mark: str, side: float, is_round: bool) -> None:
        top = self._baseline - 0.35 - side / 2

        def at(x: float, y: float) -> tuple[float, float]:
            return left + x * side, top + y * side

        def square(inset: float) -> list[float]:
            return [edge * self._size for edge in (*at(inset, inset), *at(1 - inset, 1 - inset))]

        shape = self._draw.ellipse if is_round else self._draw.rectangle
        shape(square(0), "black" if mark == "solid" else None, "black", self._stroke)
        if mark == "cross":
            self._line(at(0.15, 0.15), at(0.85, 0.85))
            self._line(at(0.15, 0.85), at(0.85, 0.15))
        elif mark == "tick":
            self._line(at(0.2, 0.45), at(0.42, 0.78), at(1.2, -0.25))
        elif mark in ("dot", "speck"):
            self._draw.ellipse(square(0.27 if mark == "dot" else 0.42), "black")
        elif mark.isdigit():
            self._write(left + side / 2, mark, anchor="ms")

    def _font(self, size: float = 1) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
        pixels = size * self._size
        return ImageFont.truetype(self._font_file, pixels) if self._font_file else ImageFont.load_default(pixels)

    def _write(self, x: float, text: str, anchor: str = "ls") -> float:
        """Returns where the text ends."""
        self._draw.text((x * self._size, self._baseline * self._size), text, "black", self._font(), anchor)
        return x + self._font().getlength(text) / self._size

    def _line(self, *points: tuple[float, float]) -> None:
        self._draw.line([(x * self._size, y * self._size) for x, y in points], self._rule_colour, self._stroke)
