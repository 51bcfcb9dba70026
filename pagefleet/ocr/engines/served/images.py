"""The images that are sent to a served model. They are rendered in a pool process."""

import base64
import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from pagefleet.documents.render import render, rotated
from pagefleet.ocr.engines.served.adapter import ModelAdapter
from pagefleet.ocr.image.rendered_page import RenderedPage, render_upright
from pagefleet.ocr.pool import ProcessPool
from pagefleet.schemas.base import Box

Fit = Callable[[Image.Image], Image.Image]
_CROP_MARGIN = 4
# vLLM rejects an image that is over 200 times as long as it is wide, and resizing may round the short side down.
_MAX_ASPECT_RATIO = 100


@dataclass(frozen=True)
class EncodedImage:
    url: str
    width: int
    height: int


@dataclass(frozen=True)
class View:
    """A crop of the page, or all of it if `box` is None, at a scale."""

    box: Box | None = None
    scale: float = 1.0


def render_page_image(
    page_file: bytes, dpi: int, fit: Fit, extra_rotation: int = 0
) -> tuple[RenderedPage, EncodedImage | None]:
    """A blank page gets no image, since it is not sent to the model."""
    image, rendered = render_upright(page_file, dpi, extra_rotation)
    return rendered, None if rendered.blank else _encode(fit(_padded(image)))


def render_views(page_file: bytes, dpi: int, fit: Fit, rotation: int, views: list[View]) -> list[EncodedImage]:
    image = rotated(render(page_file, dpi).image, rotation)
    return [_encode(_apply(view, image, fit)) for view in views]


@dataclass(frozen=True)
class PageRenderer:
    """Renders one page's images in the pool."""

    pool: ProcessPool
    page_file: bytes
    adapter: ModelAdapter
    seconds: float

    async def page(self, extra_rotation: int = 0) -> tuple[RenderedPage, EncodedImage | None]:
        arguments = self.page_file, self.adapter.dpi, self.adapter.fit
        return await self.pool.run(render_page_image, *arguments, extra_rotation, seconds=self.seconds)

    async def views(self, rendered: RenderedPage, views: list[View]) -> list[EncodedImage]:
        arguments = self.page_file, self.adapter.dpi, self.adapter.fit
        return await self.pool.run(render_views, *arguments, rendered.rotation, views, seconds=self.seconds)


def padded_size(width: int, height: int) -> tuple[int, int]:
    """A very thin page is padded with white at its right or bottom, and the model's boxes refer to the padded size."""
    min_side = math.ceil(max(width, height) / _MAX_ASPECT_RATIO)
    return max(width, min_side), max(height, min_side)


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
    # `fit` may enlarge a small image again, which would undo the saving.
    return fitted if view.box or fitted.width < 1.2 * smaller.width else smaller


def _encode(image: Image.Image) -> EncodedImage:
    # Twice as fast as Pillow, and it leaves out the scan's colour profile: a server refuses one that is large.
    pixels = np.asarray(image)
    _, png = cv2.imencode(".png", pixels if image.mode == "L" else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    return EncodedImage("data:image/png;base64," + base64.b64encode(png.tobytes()).decode(), *image.size)
