"""Copying single pages out of an image file. Use it in a sandbox, where Pillow's own pixel limit is lifted."""

import io
from contextlib import nullcontext
from pathlib import Path
from typing import IO

from PIL import Image, ImageOps
from PIL.TiffImagePlugin import TiffImageFile

from pagefleet.config import Limits
from pagefleet.documents import tiff
from pagefleet.documents.decoding import decoding
from pagefleet.errors import DocumentError, PageError, PagefleetError, damage_as

DAMAGED_IMAGE = "The image is damaged or cut short. Get a fresh copy, or scan it again."
_NEW_SUBFILE_TYPE = 254
_REDUCED_COPY = 1


def open_image(file: Path | IO[bytes], kind: str) -> Image.Image:
    if kind == "HEIF":
        from pi_heif import register_heif_opener

        register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
    with decoding(_webp_pixels(file)) if kind == "WEBP" else nullcontext():
        return Image.open(file, formats=[kind])


def _webp_pixels(file: Path | IO[bytes]) -> int:
    """Read from the header, because WebP's decoder allocates as the file is opened, before Pillow reports the size."""
    with file.open("rb") if isinstance(file, Path) else nullcontext(file) as content:
        head = content.read(30)
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[24:27], "little") * int.from_bytes(head[27:30], "little")
    start, shift = (21, 14) if head[12:16] == b"VP8L" else (26, 16)
    sides = int.from_bytes(head[start : start + 4], "little")
    return (sides & 0x3FFF) * (sides >> shift & 0x3FFF)


def check_pixels(width: int, height: int, limit: int, error_type: type[PagefleetError]) -> None:
    if width * height > limit:
        raise error_type(
            "too_large",
            f"The image has {width:,} x {height:,} pixels and the limit is {limit:,}. "
            "Scale it down, or raise limits.max_pixels.",
        )


class ImageDocument:
    def __init__(self, path: Path, kind: str, limits: Limits) -> None:
        self._path = path
        self._limits = limits
        with damage_as(DocumentError, DAMAGED_IMAGE):
            self._image = open_image(path, kind)
            try:
                self._frames = self._find_page_frames(kind)
                if len(self._frames) == 1:
                    self._seek(self._frames[0], DocumentError)
            except BaseException:
                self.close()
                raise
        self.page_count = len(self._frames)

    def _find_page_frames(self, kind: str) -> list[int]:
        if kind == "JPEG":  # A phone's photo may hold a preview or a depth map as further frames.
            return [0]
        if not isinstance(image := self._image, TiffImageFile):
            return list(range(min(getattr(image, "n_frames", 1), self._limits.max_pages + 1)))
        frames: list[int] = []
        thumbnails: list[int] = []
        with self._path.open("rb") as file:
            # Allow one thumbnail for each page, and one more frame to detect that the limit is exceeded.
            for frame in range(2 * self._limits.max_pages + 1):
                try:
                    image.seek(frame)
                except EOFError:
                    break
                tiff.check_directory(file, image.tag_v2)
                (thumbnails if image.tag_v2.get(_NEW_SUBFILE_TYPE, 0) & _REDUCED_COPY else frames).append(frame)
        return frames or thumbnails

    def _seek(self, frame: int, error_type: type[PagefleetError]) -> None:
        """An animation's frame is composited over those before it, so each of them must pass the check too."""
        independent = self._image.format in ("TIFF", "HEIF")
        for step in range(frame if independent else min(self._image.tell(), frame), frame + 1):
            self._image.seek(step)
            check_pixels(*self._image.size, self._limits.max_pixels, error_type)

    def page_file(self, number: int) -> bytes:
        if self._frames == [0]:
            return self._path.read_bytes()
        with damage_as(PageError, DAMAGED_IMAGE):
            self._seek(self._frames[number - 1], PageError)
            if isinstance(self._image, TiffImageFile) and tiff.can_copy(self._image.tag_v2):
                return tiff.copy_frame(self._path, self._image.tag_v2)
            with decoding(self._image.width * self._image.height):
                page, output = ImageOps.exif_transpose(self._image), io.BytesIO()
            page.convert("RGBA" if page.has_transparency_data else "RGB").save(output, "PNG", compress_level=3)
            return output.getvalue()

    def close(self) -> None:
        self._image.close()
