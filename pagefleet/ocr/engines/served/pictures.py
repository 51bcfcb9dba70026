"""The images that a served model is sent. They are drawn in a pool process."""

import base64
import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from pagefleet.documents.render import render, turned
from pagefleet.ocr.engines.served.adapter import ModelAdapter
from pagefleet.ocr.image.rendered_page import RenderedPage, render_sheet
from pagefleet.ocr.pool import ProcessPool
from pagefleet.schemas.base import Box

Fit = Callable[[Image.Image], Image.Image]
_CROP_MARGIN = 4
# vLLM refuses an image that is over 200 times as long as it is wide, and a model's fit may round the short side down.
_GREATEST_ASPECT_RATIO = 100


@dataclass(frozen=True)
class Picture:
    url: str
    width: int
    height: int


@dataclass(frozen=True)
class View:
    """A part of the page (None: all of it) at a scale."""

    box: Box | None = None
    scale: float = 1.0


def first_picture(page_file: bytes, dpi: int, fit: Fit, turn: int = 0) -> tuple[RenderedPage, Picture | None]:
    """A blank page gets no picture, since it costs no model call."""
    image, sheet = render_sheet(page_file, dpi, turn)
    return sheet, None if sheet.blank else _encode(fit(_padded(image)))


def more_pictures(page_file: bytes, dpi: int, fit: Fit, rotation: int, views: list[View]) -> list[Picture]:
    image = turned(render(page_file, dpi).image, rotation)
    return [_encode(_apply(view, image, fit)) for view in views]


@dataclass(frozen=True)
class Drawer:
    """Asks the pool for one page's pictures."""

    pool: ProcessPool
    page_file: bytes
    adapter: ModelAdapter
    seconds: float

    async def page(self, turn: int = 0) -> tuple[RenderedPage, Picture | None]:
        how = self.page_file, self.adapter.dpi, self.adapter.fit
        return await self.pool.run(first_picture, *how, turn, seconds=self.seconds)

    async def views(self, sheet: RenderedPage, views: list[View]) -> list[Picture]:
        how = self.page_file, self.adapter.dpi, self.adapter.fit
        return await self.pool.run(more_pictures, *how, sheet.rotation, views, seconds=self.seconds)


def padded_size(width: int, height: int) -> tuple[int, int]:
    """A very thin page is sent with white added at its right or bottom, and the model's boxes are shares of that."""
    least = math.ceil(max(width, height) / _GREATEST_ASPECT_RATIO)
    return max(width, least), max(height, least)


def _padded(image: Image.Image) -> Image.Image:
    if (size := padded_size(*image.size)) == image.size:
        return image
    padded = Image.new(image.mode, size, "white")
    padded.paste(image)
    return padded


def _apply(view: View, image: Image.Image, fit: Fit) -> Image.Image:
    if view.box:
        x0, y0, x1, y1 = view.box
        right, bottom = min(image.width, x1 + _CROP_MARGIN), min(image.height, y1 + _CROP_MARGIN)
        image = image.crop((max(0, x0 - _CROP_MARGIN), max(0, y0 - _CROP_MARGIN), right, bottom))
    image = fit(_padded(image))
    if view.scale == 1:
        return image
    size = (max(1, round(image.width * view.scale)), max(1, round(image.height * view.scale)))
    smaller = image.resize(size, Image.Resampling.LANCZOS)
    fitted = fit(smaller)
    return fitted if view.box or fitted.width < 1.2 * smaller.width else smaller  # A fit may have a least size.


def _encode(image: Image.Image) -> Picture:
    # Twice as fast as Pillow, and it leaves out the scan's colour profile: a server refuses one that is large.
    pixels = np.asarray(image)
    _, png = cv2.imencode(".png", pixels if image.mode == "L" else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    return Picture("data:image/png;base64," + base64.b64encode(png.tobytes()).decode(), *image.size)
