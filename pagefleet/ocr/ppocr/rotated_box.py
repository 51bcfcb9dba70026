"""The rotated rectangle around one line of text."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pagefleet.ocr.ppocr import Pixels

Point = tuple[float, float]


@dataclass(frozen=True)
class RotatedBox:
    """`x` and `y` are its centre, and `angle` is the text's direction in degrees clockwise from the horizontal."""

    x: float
    y: float
    length: float
    height: float
    angle: float = 0.0

    def corners(self, start: float = 0.0, end: float = 1.0) -> list[Point]:
        """The corners of the part between two fractions of its length, clockwise from where the text begins."""
        cos, sin = np.cos(np.radians(self.angle)), np.sin(np.radians(self.angle))
        first, last, half = (start - 0.5) * self.length, (end - 0.5) * self.length, self.height / 2
        offsets = [(first, -half), (last, -half), (last, half), (first, half)]
        return [(float(self.x + dx * cos - dy * sin), float(self.y + dx * sin + dy * cos)) for dx, dy in offsets]

    def part(self, start: float, end: float) -> "RotatedBox":
        x, y = np.mean(self.corners(start, end), axis=0)
        return replace(self, x=float(x), y=float(y), length=(end - start) * self.length)

    def crop(self, pixels: Pixels) -> Pixels:
        size = max(1, round(self.length)), max(1, round(self.height))
        matrix = np.asarray(cv2.getRotationMatrix2D((self.x, self.y), self.angle, 1), np.float64)
        matrix[:, 2] += (size[0] / 2 - self.x, size[1] / 2 - self.y)
        return cv2.warpAffine(pixels, matrix, size, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
