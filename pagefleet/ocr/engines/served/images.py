"""The images that are sent to a served model. They are rendered in a pool process."""

import base64
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np
from PIL import Image

from pagefleet.documents.render import render, rotated
from pagefleet.ocr.engines.served.adapter import ModelAdapter
from pagefleet.ocr.image.rendered_page import RenderedPage, render_upright
from pagefleet.ocr.image.smudges import find_smudges_by_ink
from pagefleet.ocr.image.tiles import Tile, plan_tiles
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


@dataclass(frozen=True)
class PageImages:
    """A large page has tiles instead of an image. A blank page has neither, since it is not sent to the model."""

    rendered: RenderedPage
    image: EncodedImage | None
    tiles: list[tuple[Tile, EncodedImage]]
    smudges: list[Box]


def render_page_or_tiles(page_file: bytes, dpi: int, fit: Fit) -> PageImages:
    image, rendered = render_upright(page_file, dpi)
    if rendered.blank:
        return PageImages(rendered, None, [], [])
    tiles = [(tile, _encode(fit(_padded(tile.crop(image))))) for tile in plan_tiles(rendered)]
    smudges = find_smudges_by_ink(np.asarray(image.convert("L")), rendered.ink)
    return PageImages(rendered, None if tiles else _encode(fit(_padded(image))), tiles, smudges)


def render_page_image(
    page_file: bytes, dpi: int, fit: Fit, extra_rotation: int = 0
) -> tuple[RenderedPage, EncodedImage]:
    """The page in one piece, whatever its size."""
    image, rendered = render_upright(page_file, dpi, extra_rotation)
    return rendered, _encode(fit(_padded(image)))


def render_views(
    page_file: bytes,
    dpi: int,
    fit: Fit,
    rotation: int,
    views: list[View],
    zoom: float = 1.0,
    tile: tuple[Tile, int] | None = None,
) -> list[EncodedImage]:
    """`tile` comes with its own rotation, and the views are then of that tile."""
    image = rotated(render(page_file, dpi, zoom).image, rotation)
    if tile:
        image = rotated(tile[0].crop(image), tile[1])
    return [_encode(_apply(view, image, fit)) for view in views]


class Renderer(Protocol):
    async def rotated(self, extra_rotation: int) -> tuple[RenderedPage, EncodedImage]: ...

    async def views(self, rendered: RenderedPage, views: list[View]) -> list[EncodedImage]: ...


@dataclass(frozen=True)
class PageRenderer:
    """Renders one page's images in the pool."""

    pool: ProcessPool
    page_file: bytes
    adapter: ModelAdapter
    seconds: float

    async def page(self) -> PageImages:
        return await self.pool.run(render_page_or_tiles, *self._arguments, seconds=self.seconds)

    async def rotated(self, extra_rotation: int) -> tuple[RenderedPage, EncodedImage]:
        return await self.pool.run(render_page_image, *self._arguments, extra_rotation, seconds=self.seconds)

    async def views(
        self, rendered: RenderedPage, views: list[View], tile: tuple[Tile, int] | None = None
    ) -> list[EncodedImage]:
        arguments = *self._arguments, rendered.rotation, views, rendered.zoom, tile
        return await self.pool.run(render_views, *arguments, seconds=self.seconds)

    @property
    def _arguments(self) -> tuple[bytes, int, Fit]:
        return self.page_file, self.adapter.dpi, self.adapter.fit


@dataclass(frozen=True)
class TileRenderer:
    """Renders one tile's images, as if the tile were a page."""

    renderer: PageRenderer
    sheet: RenderedPage
    tile: Tile

    def as_page(self, rotation: int = 0) -> RenderedPage:
        """Only its size and its rotation are the tile's own."""
        x0, y0, x1, y1 = self.tile.box
        width, height = (y1 - y0, x1 - x0) if rotation % 180 else (x1 - x0, y1 - y0)
        return replace(self.sheet, width=width, height=height, rotation=rotation % 360)

    async def rotated(self, extra_rotation: int) -> tuple[RenderedPage, EncodedImage]:
        (image,) = await self.views(page := self.as_page(extra_rotation), [View()])
        return page, image

    async def views(self, rendered: RenderedPage, views: list[View]) -> list[EncodedImage]:
        return await self.renderer.views(self.sheet, views, (self.tile, rendered.rotation))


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
