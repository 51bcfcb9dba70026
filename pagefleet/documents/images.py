"""Copying single pages out of an image file."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from PIL import Image, ImageOps

from pagefleet.config import Limits
from pagefleet.errors import DocumentError, PageError, PagefleetError

_DAMAGE = (OSError, EOFError, SyntaxError, ValueError, TypeError, LookupError, struct.error)
_NEW_SUBFILE_TYPE = 254
_REDUCED_COPY = 1

# Pillow's own limit is lower than ours, and `limits.max_pixels` is checked before any pixel is decoded.
Image.MAX_IMAGE_PIXELS = None


@contextmanager
def damage_as(error_type: type[PagefleetError]) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Odd metadata is common in scans, and harmless.
            yield
    except _DAMAGE as error:
        raise error_type(
            "corrupt_file", "The image is damaged or cut short. Get a fresh copy, or scan it again."
        ) from error


def open_image(file: Path | IO[bytes], kind: str) -> Image.Image:
    return Image.open(file, formats=[kind])


class ImageDocument:
    def __init__(self, path: Path, kind: str, limits: Limits) -> None:
        self._path = path
        self._limits = limits
        with damage_as(DocumentError):
            self._image = open_image(path, kind)
        try:
            with damage_as(DocumentError):
                # A phone's JPEG may hold a preview or a depth map as further frames.
                self._frames = [0] if kind == "JPEG" else self._find_page_frames()
            if len(self._frames) == 1:
                self._check_pixels(DocumentError)
        except DocumentError:
            self.close()
            raise
        self.page_count = len(self._frames)

    def _find_page_frames(self) -> list[int]:
        frames: list[int] = []
        thumbnails: list[int] = []
        # Room for a thumbnail a page, and one frame more to show that the limit is passed.
        for frame in range(2 * self._limits.max_pages + 1):
            try:
                self._image.seek(frame)
            except EOFError:
                break
            tags = getattr(self._image, "tag_v2", {})
            (thumbnails if tags.get(_NEW_SUBFILE_TYPE, 0) & _REDUCED_COPY else frames).append(frame)
        frames = frames or thumbnails
        self._image.seek(frames[0])
        return frames

    def _check_pixels(self, error_type: type[PagefleetError]) -> None:
        width, height = self._image.size
        if width * height > self._limits.max_pixels:
            raise error_type(
                "too_large",
                f"The image has {width:,} x {height:,} pixels and the limit is {self._limits.max_pixels:,}. "
                "Scale it down, or raise limits.max_pixels.",
            )

    def page_file(self, number: int) -> bytes:
        if self._frames == [0]:
            return self._path.read_bytes()
        with damage_as(PageError):
            self._image.seek(self._frames[number - 1])
            self._check_pixels(PageError)
            return _lossless_copy(self._image)

    def close(self) -> None:
        self._image.close()


def _lossless_copy(frame: Image.Image) -> bytes:
    page = ImageOps.exif_transpose(frame)
    if "transparency" in page.info:
        page = page.convert("RGBA")
    options: dict[str, Any] = {"compression": "group4" if page.mode == "1" else "tiff_adobe_deflate"}
    if resolution := frame.info.get("dpi") or frame.info.get("resolution"):
        options["dpi"] = resolution
    output = io.BytesIO()
    page.save(output, "TIFF", **options)
    return output.getvalue()
