"""One frame of a TIFF as a file of its own, with its compressed data untouched and nothing decoded."""

import os
import struct
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

_SHORT, _LONG, _RATIONAL, _BYTES = 3, 4, 5, 7
_OLD_JPEG = 6
# The tags that say how to decode and show a frame. The others may point to anywhere in the file.
_KEPT = {
    _LONG: "ImageWidth ImageLength RowsPerStrip TileWidth TileLength T4Options T6Options",
    _SHORT: "BitsPerSample Compression PhotometricInterpretation FillOrder Orientation SamplesPerPixel ResolutionUnit "
    "PlanarConfiguration Predictor ColorMap InkSet ExtraSamples SampleFormat YCbCrSubSampling YCbCrPositioning",
    _RATIONAL: "XResolution YResolution ReferenceBlackWhite",
    _BYTES: "JPEGTables",
}
_KINDS = {int(Tag[name]): kind for kind, names in _KEPT.items() for name in names.split()}


def _data_tags(tags: Directory) -> tuple[int, int]:
    return (Tag.TileOffsets, Tag.TileByteCounts) if Tag.TileOffsets in tags else (Tag.StripOffsets, Tag.StripByteCounts)


def _byte_order(tags: Directory) -> str:
    return "<" if tags.prefix == b"II" else ">"


def check_directory(file: BinaryIO, tags: Directory) -> None:
    """Raises for a truncated directory (IFD). Pillow reads what it can of one, and treats its frame as the last."""
    file.seek(2)
    is_big = b"+" in file.read(2)
    count, pointer = (struct.Struct(_byte_order(tags) + code) for code in ("QQ" if is_big else "HL"))
    file.seek(tags.offset or 0)
    file.seek(count.unpack(file.read(count.size))[0] * (20 if is_big else 12), os.SEEK_CUR)
    if pointer.unpack(file.read(pointer.size))[0] != tags.next or _data_tags(tags)[0] not in tags:
        raise EOFError


def can_copy(tags: Directory) -> bool:
    """False for old-style (1992) JPEG compression, whose tables lie elsewhere, and for a frame without byte counts."""
    return tags.get(Tag.Compression) != _OLD_JPEG and _data_tags(tags)[1] in tags


def copy_frame(path: Path, tags: Directory) -> bytes:
    """Raises EOFError if the frame's data is not all in the file."""
    offsets_tag, lengths_tag = _data_tags(tags)
    offsets, lengths, size = _values(tags[offsets_tag]), _values(tags[lengths_tag]), path.stat().st_size
    if sum(lengths) > size or any(offset + length > size for offset, length in zip(offsets, lengths, strict=True)):
        raise EOFError
    body, new_offsets = bytearray(8), []
    with path.open("rb") as file:
        for offset, length in zip(offsets, lengths, strict=True):
            file.seek(offset)
            new_offsets.append(len(body))
            body += file.read(length)

    fields = {tag: (kind, _values(tags[tag])) for tag, kind in _KINDS.items() if tag in tags}
    fields |= {offsets_tag: (_LONG, new_offsets), lengths_tag: (_LONG, lengths)}
    order = _byte_order(tags)  # The samples are in this order too.
    directory = struct.pack(f"{order}H", len(fields))
    for tag, (kind, values) in sorted(fields.items()):
        data = _pack(order, kind, values)
        if len(data) > 4:
            body += bytes(len(body) % 2)
            position = len(body)
            body += data
            data = struct.pack(f"{order}L", position)
        directory += struct.pack(f"{order}HHL4s", tag, kind, len(values), data)
    body += bytes(len(body) % 2)
    body[:8] = tags.prefix + struct.pack(f"{order}HL", 42, len(body))
    body += directory + bytes(4)
    return bytes(body)


def _values(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | bytes) else [value]


def _pack(order: str, kind: int, values: list[Any]) -> bytes:
    if kind == _RATIONAL:
        # Some scanners write a resolution of 0/0.
        ratios = [Fraction(float(value) if 0 < float(value) < 1e6 else 0).limit_denominator(1000) for value in values]
        values = [part for ratio in ratios for part in ratio.as_integer_ratio()]
    return struct.pack(f"{order}{len(values)}{ {_SHORT: 'H', _BYTES: 'B'}.get(kind, 'L') }", *values)
