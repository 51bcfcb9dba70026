"""A file's type, decided by its content and never by its name."""

import re

from pagefleet.errors import DocumentError

HEAD_BYTES = 4096
_JUNK_FILES = {".ds_store", "thumbs.db", "desktop.ini"}

# Pillow's names. Only these decoders ever see a user's file.
_IMAGES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "WEBP": rb"RIFF....WEBP",
    "JPEG2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM....\x00\x00\x00\x00",
}
# Checked before the search for a PDF header, since a container may hold a PDF near its start.
_REFUSED = {
    rb"PK\x03\x04.*(\[Content_Types\]|mimetype|word/|xl/|ppt/)|\xd0\xcf\x11\xe0|\{\\rtf": (
        "an office document. Export it as a PDF and send that."
    ),
    rb"PK\x03\x04|\x1f\x8b|7z\xbc\xaf|Rar!|BZh|\xfd7zXZ|.{257}ustar": (
        "an archive. Unpack it and send the files inside."
    ),
    rb"....ftyp(hei|hev|mif1|avif)": "a HEIC or AVIF image. Convert it to JPEG and send that.",
}
_HTML = rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)"


def identify(head: bytes) -> str:
    """Return "PDF" or an image format's name, or refuse the file."""
    if head.startswith(b"%PDF-"):
        return "PDF"
    for name, signature in _IMAGES.items():
        if re.match(signature, head, re.DOTALL):
            return name
    for signature, advice in _REFUSED.items():
        if re.match(signature, head, re.DOTALL):
            raise DocumentError("unsupported_format", f"This file is {advice}")
    if b"%PDF-" in head[:1024]:
        return "PDF"
    if re.match(_HTML, head):
        raise DocumentError(
            "unsupported_format",
            "This file is a web page, which a failed download often leaves. Download it again, or print it to PDF.",
        )
    raise DocumentError(
        "unsupported_format",
        "This file is not a PDF or a supported image. Send a PDF, PNG, JPEG, TIFF, WebP, JPEG 2000, GIF or BMP.",
    )


def is_junk(name: str) -> bool:
    """True for a folder marker, or a file that a desktop leaves beside the user's own."""
    base = name.rpartition("/")[2]
    return not base or base.lower() in _JUNK_FILES or base.startswith("._")
