"""An image file as a PDF. A JPEG is embedded unchanged, and a lossless image stays lossless."""

import io
import zlib
from collections.abc import Callable
from pathlib import Path

import pikepdf
from pikepdf import Dictionary, Name
from PIL import ExifTags, Image, ImageOps

from pagefleet.documents import Document
from pagefleet.documents.decoding import decoding
from pagefleet.documents.file_types import HEAD_BYTES, identify
from pagefleet.documents.images import DAMAGED_IMAGE, open_image
from pagefleet.documents.render import as_shown, stretch_to_square_pixels
from pagefleet.errors import PageError, damage_as

_PART_BYTES = 16 * 2**20
_ROWS_AT_ONCE = 256
_USUAL_DPI, _LONGEST_SIDE = 200, 14_400
_SPACES = {"1": Name.DeviceGray, "L": Name.DeviceGray, "RGB": Name.DeviceRGB}
# For each EXIF orientation that does not mirror, the matrix that rotates the unit square.
_ROTATIONS = {1: "", 3: "-1 0 0 -1 1 1 cm", 6: "0 -1 1 0 0 1 cm", 8: "0 1 -1 0 1 0 cm"}


def images_to_pdf(document: Document, folder: Path) -> tuple[Path, list[int]]:
    return build_pdf(document.page_count, lambda pdf, number: add_image_page(pdf, document.page_file(number)), folder)


def build_pdf(page_count: int, add_page: Callable[[pikepdf.Pdf, int], int], folder: Path) -> tuple[Path, list[int]]:
    """Returns the PDF and the damaged pages, which are left empty. It is built in parts to save memory.

    `add_page` adds the page with that number and returns its size in bytes, or raises PageError and adds none.
    """
    parts: list[str] = []
    damaged: list[int] = []
    number = 0
    while number < page_count:
        with pikepdf.new() as part:
            size = 0
            while number < page_count and size < _PART_BYTES:
                number += 1
                try:
                    size += add_page(part, number)
                except PageError:
                    damaged.append(number)
                    part.add_blank_page()
            parts.append(str(folder / f"{len(parts)}.pdf"))
            part.save(parts[-1])
    pikepdf.Job(["qpdf", "--empty", "--pages", *parts, "--", str(folder / "all.pdf")]).run()
    return folder / "all.pdf", damaged


def add_image_page(pdf: pikepdf.Pdf, page_file: bytes) -> int:
    """Returns the size of the page's image in bytes."""
    kind = identify(page_file[:HEAD_BYTES])
    entries: dict[str, object]
    with damage_as(PageError, DAMAGED_IMAGE), open_image(io.BytesIO(page_file), kind) as image:
        stretch, orientation = stretch_to_square_pixels(image), image.getexif().get(ExifTags.Base.Orientation, 1)
        dpi = float(max(image.info.get("dpi") or [0]))
        if kind == "JPEG" and image.mode in _SPACES and orientation in _ROTATIONS:
            stored, rotation, data, entries = image, _ROTATIONS[orientation], page_file, {"Filter": Name.DCTDecode}
            across, down = image.size[:: -1 if orientation > 4 else 1]
        else:
            is_lossy = kind in ("JPEG", "HEIF") or "jpeg" in str(image.info.get("compression"))
            with decoding(image.width * image.height):
                ImageOps.exif_transpose(image, in_place=True)
            stored, rotation = as_shown(image), ""
            stored = stored.convert("1", dither=Image.Dither.NONE) if image.mode == "1" else stored
            (data, entries), (across, down) = _encode(stored, is_lossy), stored.size
        scan = _image_object(pdf, stored, data, entries)
    width, height = across * stretch[0], down * stretch[1]
    scale = min(72 / (dpi if 100 <= dpi <= 2400 else _USUAL_DPI), _LONGEST_SIDE / max(width, height))
    _add_scan(pdf, scan, width * scale, height * scale, rotation)
    return len(data)


def add_rendered_page(pdf: pikepdf.Pdf, image: Image.Image, size: tuple[float, float], is_lossy: bool) -> int:
    """`size` is in points. Returns the size of the page's image in bytes."""
    data, entries = _encode(image, is_lossy)
    scale = min(1, _LONGEST_SIDE / max(size))
    _add_scan(pdf, _image_object(pdf, image, data, entries), size[0] * scale, size[1] * scale, "")
    return len(data)


def _image_object(pdf: pikepdf.Pdf, image: Image.Image, data: bytes, entries: dict[str, object]) -> pikepdf.Stream:
    shape = {"Width": image.width, "Height": image.height, "BitsPerComponent": 1 if image.mode == "1" else 8}
    return pdf.make_stream(data, Subtype=Name.Image, ColorSpace=_SPACES[image.mode], **shape, **entries)


def _add_scan(pdf: pikepdf.Pdf, scan: pikepdf.Stream, width: float, height: float, rotation: str) -> None:
    width, height = max(3, width), max(3, height)
    page = pdf.add_blank_page(page_size=(min(width, _LONGEST_SIDE), min(height, _LONGEST_SIDE)))
    page.Resources = Dictionary(XObject=Dictionary(Scan=scan))
    page.Contents = pdf.make_stream(f"q {width:.4f} 0 0 {height:.4f} 0 0 cm {rotation} /Scan Do Q".encode())


def _encode(image: Image.Image, is_lossy: bool) -> tuple[bytes, dict[str, object]]:
    output = io.BytesIO()
    if image.mode == "1":
        image.save(output, "TIFF", compression="group4", strip_size=2**31 - 1)
        tags = getattr(open_image(output, "TIFF"), "tag_v2", {})
        fax = Dictionary(K=-1, Columns=image.width, Rows=image.height, BlackIs1=True)
        return output.getvalue()[tags[273][0] :][: tags[279][0]], {"Filter": Name.CCITTFaxDecode, "DecodeParms": fax}
    if is_lossy:
        image.save(output, "JPEG", quality=92)
        return output.getvalue(), {"Filter": Name.DCTDecode}
    packer = zlib.compressobj(3)
    for top in range(0, image.height, _ROWS_AT_ONCE):  # All its bytes at once would double the memory.
        output.write(
            packer.compress(image.crop((0, top, image.width, min(top + _ROWS_AT_ONCE, image.height))).tobytes())
        )
    output.write(packer.flush())
    return output.getvalue(), {"Filter": Name.FlateDecode}
