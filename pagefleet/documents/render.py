"""A page file becomes RGB pixels. pdfium is not thread-safe, so this runs in a pool process."""

import io
import math
from contextlib import closing

import numpy as np
import pypdfium2 as pdfium
from PIL import Image, ImageOps

from pagefleet.documents.file_types import HEAD_BYTES, identify
from pagefleet.documents.images import damage_as, open_image
from pagefleet.errors import PageError

# Some writers declare a page's size in pixels and others a stamp's, so its size alone cannot be trusted.
_MOST_PIXELS = 12_000_000
_LEAST_PDF_SIDE = 1200
_LONGEST_SIDE = 16_000
_ORIENTATION = 274


def render(page_file: bytes, dpi: int) -> Image.Image:
    """`dpi` applies to PDF pages. An image keeps its own pixels unless there are too many."""
    kind = identify(page_file[:HEAD_BYTES])
    return _render_pdf(page_file, dpi) if kind == "PDF" else _render_image(page_file, kind)


def _largest_scale(width: float, height: float) -> float:
    return min(math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))


def _render_pdf(page_file: bytes, dpi: int) -> Image.Image:
    try:
        with closing(pdfium.PdfDocument(page_file)) as pdf:
            pdf.init_forms()
            page = pdf[0]
            width, height = page.get_size()
            scale = min(max(dpi / 72, _LEAST_PDF_SIDE / max(width, height)), _largest_scale(width, height))
            image: Image.Image = page.render(scale=scale).to_pil().convert("RGB")
            return image
    except (pdfium.PdfiumError, ValueError, ZeroDivisionError) as error:
        raise PageError("corrupt_file", "This page cannot be drawn. Get a fresh copy of the PDF.") from error


def check_images_decode(page_file: bytes) -> None:
    """pdfium leaves out an image that it cannot decode, so a page that looks blank must pass this too."""
    if identify(page_file[:HEAD_BYTES]) != "PDF":
        return
    try:
        with closing(pdfium.PdfDocument(page_file)) as pdf:
            for image in pdf[0].get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE]):
                image.get_bitmap().close()
    except pdfium.PdfiumError as error:
        raise PageError("corrupt_file", "The scan on this page is damaged. Get a fresh copy of the PDF.") from error


def _render_image(page_file: bytes, kind: str) -> Image.Image:
    with damage_as(PageError), open_image(io.BytesIO(page_file), kind) as stored:
        x_stretch, y_stretch = _stretch_to_square_pixels(stored)
        image = _on_white(_to_eight_bits(ImageOps.exif_transpose(stored)))
    width, height = image.width * x_stretch, image.height * y_stretch
    scale = min(1.0, _largest_scale(width, height))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return image if size == image.size else image.resize(size, Image.Resampling.LANCZOS)


def _stretch_to_square_pixels(image: Image.Image) -> tuple[float, float]:
    """A fax has about half as many rows an inch as columns."""
    x_dpi, y_dpi = (float(value) for value in image.info.get("dpi") or image.info.get("resolution") or (1, 1))
    if not (x_dpi > 0 and y_dpi > 0 and 1.1 < max(x_dpi, y_dpi) / min(x_dpi, y_dpi) <= 4):
        return 1.0, 1.0
    if image.getexif().get(_ORIENTATION, 1) in (5, 6, 7, 8):
        x_dpi, y_dpi = y_dpi, x_dpi
    return max(1.0, y_dpi / x_dpi), max(1.0, x_dpi / y_dpi)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit scan white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(0)
    return Image.fromarray((values * (255 / (float(values.max()) or 1))).astype(np.uint8))


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
