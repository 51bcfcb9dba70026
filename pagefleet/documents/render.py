"""Rendering a page file to pixels. It runs in a sandbox, because the file is untrusted and this is not thread-safe."""

import io
import math
import mmap
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import cast

import pypdfium2 as pdfium
from PIL import ExifTags, Image, ImageOps, ImageStat

from pagefleet.documents.decoding import EXPANDS_HUGELY, decoding, has_room_to_decode
from pagefleet.documents.file_types import HEAD_BYTES, identify
from pagefleet.documents.images import DAMAGED_IMAGE, open_image
from pagefleet.errors import PageError, damage_as
from pagefleet.sandbox.limits import resource_limits

# Some PDF writers give a page's size in pixels and others make it tiny, so the declared size cannot be trusted.
_USUAL_PIXELS, _MAX_PIXELS = 12_000_000, 48_000_000  # The second is for a large sheet of small print.
_MIN_PDF_SIDE, _FULL_PAGE_SIDE = 1200, 2400
_A6_LONG_SIDE = 400  # In points, rounded down.
_USUAL_LONG_SIDE, _MAX_LONG_SIDE = 16_000, 32_000  # OpenCV cannot warp an image with a side of 32,767 pixels.
_MEGABYTES, _CPU_SECONDS = 3000, 45  # Enough for a colour image at the default limits.max_pixels.
_PAGE_INCHES = 11
_LIGHT = 200
_BAND_ROWS = 512  # A large page is examined in bands, to save memory.
_THUMBNAIL_BYTES = 32 * 2**20  # What pdfium needs for a page's thumbnail, in addition to its decoded scans.
_BYTES_PER_RENDERED_PIXEL = 6  # The bitmap, and a scan that is scaled to it.
_NOT_RENDERED = "This page cannot be rendered. Get a fresh copy of the PDF."
_JPEG_END = b"\xff\xd9"


@dataclass(frozen=True)
class Rendering:
    image: Image.Image
    """RGB, or grey where the page has no colour: that cuts the work of every later step to a third."""
    damaged: bool
    """The scan is incomplete, and the decoder rendered as much of it as it could."""
    max_zoom: float = 1.0
    """Over 1 if the page was scaled down for its size, and could be rendered that many times larger."""


def render(page_file: bytes, dpi: int, zoom: float = 1.0) -> Rendering:
    """`dpi` applies to PDF pages. An image keeps its own pixels unless there are too many.

    `zoom` enlarges a page that was scaled down for its size, by up to its `max_zoom`.
    """
    kind = identify(page_file[:HEAD_BYTES])
    with _within_limits():
        return _render_pdf(page_file, dpi, zoom) if kind == "PDF" else _render_image(page_file, kind, zoom=zoom)


def render_thumbnail(page_file: bytes, side: int) -> Image.Image:
    """Its longer side is about `side` pixels. The caller sets the resource limits, and gets MemoryError beyond them."""
    kind = identify(page_file[:HEAD_BYTES])
    if kind == "PDF":
        check_scans_fit(page_file, side)
    rendering = _render_pdf(page_file, side // _PAGE_INCHES) if kind == "PDF" else _render_image(page_file, kind, side)
    rendering.image.thumbnail((side, side))
    return rendering.image


def rotated(image: Image.Image, rotation: int) -> Image.Image:
    """Rotates clockwise. The image grows so that nothing is cut off, and new corners get the background colour."""
    if not rotation:
        return image
    return image.rotate(-rotation, Image.Resampling.BICUBIC, expand=True, fillcolor=background_colour(image))


def background_colour(image: Image.Image) -> tuple[int, ...]:
    return tuple(ImageStat.Stat(image.resize((64, 64), Image.Resampling.NEAREST)).median)


@contextmanager
def _within_limits() -> Iterator[None]:
    try:
        with resource_limits(_MEGABYTES, _CPU_SECONDS):
            yield
    except MemoryError:
        raise PageError("too_large", f"This page {EXPANDS_HUGELY}") from None


def _limited_scale(wanted: float, width: float, height: float, zoom: float) -> tuple[float, float]:
    """The scale to render at, and the largest zoom that would have an effect."""
    usual, largest = (
        min(wanted, math.sqrt(pixels / (width * height)), side / max(width, height))
        for pixels, side in ((_USUAL_PIXELS, _USUAL_LONG_SIDE), (_MAX_PIXELS, _MAX_LONG_SIDE))
    )
    return min(usual * zoom, largest), largest / usual


def _render_pdf(page_file: bytes, dpi: int, zoom: float = 1.0) -> Rendering:
    with damage_as(PageError, _NOT_RENDERED), closing(pdfium.PdfDocument(page_file)) as pdf:
        pdf.init_forms()
        page = pdf[0]
        scans = list(page.get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE]))
        width, height = page.get_size()
        scale, max_zoom = _limited_scale(_pdf_scale(page, scans, dpi), width, height, zoom)
        image = page.render(scale=scale, rev_byteorder=True).to_pil()
        image = _grey_if_colourless(image if image.mode == "RGB" else image.convert("RGB"))
        return Rendering(image, any(map(_is_truncated_jpeg, scans)), max_zoom)


def _pdf_scale(page: pdfium.PdfPage, scans: list[pdfium.PdfImage], dpi: int) -> float:
    """A page smaller than A6 is a full page in other units, from /UserUnit (which pdfium ignores) or by mistake."""
    width, height = page.get_size()
    min_side = _MIN_PDF_SIDE
    if max(width, height) < _A6_LONG_SIDE:
        finest = max((max(scan.get_px_size()) for scan in scans), default=_FULL_PAGE_SIDE)
        min_side = min(max(finest, min_side), _FULL_PAGE_SIDE)
    return max(dpi / 72, min_side / max(width, height))


def _is_truncated_jpeg(scan: pdfium.PdfImage) -> bool:
    """pdfium renders the top of a truncated JPEG and reports no error."""
    if scan.get_filters(skip_simple=True) != ["DCTDecode"]:
        return False
    data = bytes(scan.get_data(decode_simple=True))
    return data.rfind(_JPEG_END) < data.rfind(b"\xff\xda")  # No EOI marker after the last SOS marker.


def check_images_decode(page_file: bytes) -> None:
    """pdfium leaves out an image that it cannot decode, so a page that looks blank must pass this too."""
    if identify(page_file[:HEAD_BYTES]) == "PDF":
        with _within_limits(), damage_as(PageError, DAMAGED_IMAGE), closing(pdfium.PdfDocument(page_file)) as pdf:
            for image in pdf[0].get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE]):
                image.get_bitmap()


def check_scans_fit(page_file: bytes, side: int) -> None:
    """pdfium also leaves out an image that it has no memory for. `side` is that of the rendering, in pixels."""
    for_rendering = max(_THUMBNAIL_BYTES, _BYTES_PER_RENDERED_PIXEL * min(side * side, _USUAL_PIXELS))
    with damage_as(PageError, _NOT_RENDERED), closing(pdfium.PdfDocument(page_file)) as pdf:
        scans = list(pdf[0].get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE]))
        pixels = sum(math.prod(scan.get_px_size()) for scan in scans)
        if not has_room_to_decode(pixels + for_rendering // _BYTES_PER_RENDERED_PIXEL):
            with decoding(pixels), mmap.mmap(-1, for_rendering, flags=mmap.MAP_PRIVATE):
                for bitmap in [scan.get_bitmap() for scan in scans]:
                    bitmap.close()


def _render_image(page_file: bytes, kind: str, side: int | None = None, zoom: float = 1.0) -> Rendering:
    with damage_as(PageError, DAMAGED_IMAGE), open_image(io.BytesIO(page_file), kind) as image:
        x_stretch, y_stretch = stretch_to_square_pixels(image)
        with _captured_stderr() as stderr, decoding(image.width * image.height):
            if side and image.mode in ("L", "RGB"):  # Before any copy is made. A JPEG is not even decoded in full.
                image.thumbnail((side, side))
            image.load()
            damaged = bool(re.search(rb"Decode|JPEGLib|Read error", stderr()))
        upright = as_shown(ImageOps.exif_transpose(image))
    width, height = upright.width * x_stretch, upright.height * y_stretch
    scale, max_zoom = _limited_scale(1.0, width, height, zoom)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    scaled = upright if size == upright.size else upright.resize(size, Image.Resampling.LANCZOS)
    return Rendering(scaled, damaged, max_zoom)


def as_shown(upright: Image.Image) -> Image.Image:
    """The image as a viewer shows it: opaque 8-bit grey or RGB, at full size."""
    return _grey_if_colourless(_opaque(_to_eight_bits(upright)))


@contextmanager
def _captured_stderr() -> Iterator[Callable[[], bytes]]:
    """libtiff reports damaged data only by printing to standard error, and then continues."""
    original = os.dup(2)
    with tempfile.TemporaryFile() as printed:
        os.dup2(printed.fileno(), 2)
        try:
            yield lambda: os.pread(printed.fileno(), 65_536, 0)
        finally:
            os.dup2(original, 2)
            os.close(original)


def _grey_if_colourless(image: Image.Image) -> Image.Image:
    if image.mode == "L":
        return image
    # A small sample decides it for nearly every page that has colour.
    if _has_colour(image.resize((64, 64), Image.Resampling.NEAREST)):
        return image
    tops = range(0, image.height, _BAND_ROWS)
    bands = (image.crop((0, top, image.width, min(image.height, top + _BAND_ROWS))) for top in tops)
    return image if any(map(_has_colour, bands)) else image.getchannel("R")


def _has_colour(image: Image.Image) -> bool:
    red, green, blue = image.split()
    return not red.tobytes() == green.tobytes() == blue.tobytes()


def stretch_to_square_pixels(image: Image.Image) -> tuple[float, float]:
    """A fax has about half the resolution vertically that it has horizontally."""
    x_dpi, y_dpi = (float(value) for value in image.info.get("dpi") or image.info.get("resolution") or (1, 1))
    if not (x_dpi > 0 and y_dpi > 0 and 1.1 < max(x_dpi, y_dpi) / min(x_dpi, y_dpi) <= 4):
        return 1.0, 1.0
    if image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8):
        x_dpi, y_dpi = y_dpi, x_dpi
    return max(1.0, y_dpi / x_dpi), max(1.0, x_dpi / y_dpi)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit scan white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = image if image.mode == "F" else image.convert("I").convert("F")
    lightest = cast(float, values.getextrema()[1])
    return values.point(lambda value: value * (255 / lightest if lightest > 0 else 1)).convert("L")


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = image.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, _backdrop(image)), image)
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _backdrop(image: Image.Image) -> str:
    """White, unless some of the opaque pixels are light: white letters on transparency would vanish."""
    alpha = image.getchannel("A")
    opaque = image.convert("L").histogram(alpha.point(lambda opacity: 255 * (opacity > 127)))
    if not 0 < 2 * sum(opaque) < image.width * image.height or sum(opaque[_LIGHT:]) < 0.05 * sum(opaque):
        return "white"
    return "grey" if any(opaque[:_LIGHT]) else "black"
