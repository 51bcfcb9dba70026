"""Unwrapping a document from a PKCS #7 signed envelope (.p7m), from base64, or from junk before a PDF's header."""

import base64
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pagefleet.documents.file_types import HEAD_BYTES, base64_start, identify, pdf_start
from pagefleet.errors import DocumentError, damage_as

_DAMAGED = "The signed envelope (.p7m) is damaged or cut short. Get a fresh copy."
_MAX_LAYERS = 12  # Each signer may wrap the envelope of the one before.
_CHUNK_BYTES = 2**20
_OCTETS, _CONSTRUCTED, _SEQUENCE, _SET, _INTEGER, _IDENTIFIER, _FIRST_FIELD = 0x04, 0x20, 0x30, 0x31, 0x02, 0x06, 0xA0
# RFC 5652: the path from ContentInfo through SignedData to its EncapsulatedContentInfo's type.
_PATH_TO_CONTENT = (_SEQUENCE, _IDENTIFIER, _FIRST_FIELD, _SEQUENCE, _INTEGER, _SET, _SEQUENCE, _IDENTIFIER)


@contextmanager
def unwrapped(path: Path) -> Iterator[tuple[Path, str]]:
    """Yields the unwrapped document's path and its type. Signatures are not checked."""
    kind = _type_of(path)
    if kind not in _UNWRAPPERS:
        yield path, kind
        return
    with tempfile.TemporaryDirectory() as folder:
        draft, inner = Path(folder, "draft"), Path(folder, "inner")
        for _ in range(_MAX_LAYERS):
            with path.open("rb") as source, draft.open("wb") as target:
                _UNWRAPPERS[kind](source, target)
            path = draft.replace(inner)
            try:
                kind = _type_of(path)
            except DocumentError as error:
                message = error.message.replace("This file", "The file inside this signed envelope")
                raise DocumentError(error.code, message) from None
            if kind not in _UNWRAPPERS:
                yield path, kind
                return
    raise DocumentError("unsupported_format", f"This file has over {_MAX_LAYERS} wrappers. Send the document inside.")


def _type_of(path: Path) -> str:
    with path.open("rb") as file:
        return identify(file.read(HEAD_BYTES))


def _drop_junk(source: BinaryIO, target: BinaryIO) -> None:
    source.seek(pdf_start(source.read(HEAD_BYTES)))
    shutil.copyfileobj(source, target)


def _decode_base64(source: BinaryIO, target: BinaryIO) -> None:
    source.seek(base64_start(source.read(HEAD_BYTES)) or 0)
    pending, chunk = b"", source.read(_CHUNK_BYTES)
    while chunk:
        text, end_line, _ = chunk.partition(b"-")
        pending += re.sub(rb"[^A-Za-z0-9+/]", b"", text)
        whole = len(pending) // 4 * 4
        target.write(base64.b64decode(pending[:whole]))
        pending, chunk = pending[whole:], b"" if end_line else source.read(_CHUNK_BYTES)
    if len(pending) > 1:
        target.write(base64.b64decode(pending + b"=="))


def _open_signed(source: BinaryIO, target: BinaryIO) -> None:
    """Parses the BER as a stream, because ASN.1 libraries hold several copies of a file that may be gigabytes long."""
    for expected in _PATH_TO_CONTENT:
        tag, length = _header(source)
        if tag != expected:
            raise DocumentError("corrupt_file", _DAMAGED)
        if tag not in (_SEQUENCE, _FIRST_FIELD):
            _skip(source, length)
    content = _header(source) if _header(source)[0] == _FIRST_FIELD else None
    if content is None or content[0] & ~_CONSTRUCTED != _OCTETS:
        raise DocumentError(
            "unsupported_format", "This file is a signature (.p7s) without its document. Send the document itself."
        )
    for length in _chunks(source, *content):
        while length:
            if not (data := source.read(min(length, _CHUNK_BYTES))):
                raise DocumentError("corrupt_file", _DAMAGED)
            length -= target.write(data)


def _header(source: BinaryIO) -> tuple[int, int | None]:
    """A BER value's tag and length. A value of indefinite length (None) ends with a value whose tag is 0."""
    with damage_as(DocumentError, _DAMAGED):
        tag, length = source.read(2)
    if length == 0x80:
        return tag, None
    return tag, length if length < 0x80 else int.from_bytes(source.read(min(length - 0x80, 6)))


def _skip(source: BinaryIO, length: int | None) -> None:
    depth = 0
    while True:
        if length is None:
            depth += 1
        else:
            source.seek(length, os.SEEK_CUR)
        if depth == 0:
            return
        tag, length = _header(source)
        depth -= tag == 0


def _chunks(source: BinaryIO, tag: int, length: int | None) -> Iterator[int]:
    """Yields the length of each chunk of the content, with the file positioned at it. Many signers use small chunks."""
    if tag == _OCTETS | _CONSTRUCTED:
        end = None if length is None else source.tell() + length
        while source.tell() != end and (chunk := _header(source)) != (0, 0):
            if chunk[0] != _OCTETS or chunk[1] is None:
                raise DocumentError("corrupt_file", _DAMAGED)
            yield chunk[1]
    elif tag == _OCTETS and length is not None:
        yield length
    else:
        raise DocumentError("corrupt_file", _DAMAGED)


_UNWRAPPERS = {"SIGNED": _open_signed, "BASE64": _decode_base64, "LATE_PDF": _drop_junk}
