"""A file's type, decided by its content and never by its name."""

import base64
import os
import re

from pagefleet.errors import DocumentError

HEAD_BYTES = 65_536
_JUNK_FILES = {".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", ".localized", ".directory", ".keep", ".gitkeep"}
_FOLDER_MARKER = "_$folder$"  # Hadoop marks folders in S3 with this suffix.

# The object identifiers of PKCS #7, whose last byte says what an envelope is for.
_ENVELOPE = rb"\x30(\x80|[\x81-\x85].{1,5})\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07"
# Image types have Pillow's names. Only these decoders ever see a user's file.
_SUPPORTED = {
    "PDF": rb"%PDF-",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "WEBP": rb"RIFF....WEBP",
    "JPEG2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00",
    "HEIF": rb"....ftyp(?!avi)(....){0,12}he[iv][cxms]",
    "SIGNED": _ENVELOPE + rb"\x02",
}
# Recognised by the name of its first member, so that a ZIP of office documents is still an archive.
_OFFICE = rb"(?=PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|customXml/|word/|xl/|ppt/|Index/))"
_EXPORT = "Export it as a PDF and send that."
_UNPACK = "Unpack it and send the files inside."
_CONVERT = "Convert it to PDF or JPEG and send that."
# Checked before the search for a PDF header, since a container may hold a PDF near its start.
_REFUSED = {
    _OFFICE + rb".*PK\x03\x04.{26}word/": f"a Word office document. {_EXPORT}",
    _OFFICE + rb".*PK\x03\x04.{26}xl/": f"an Excel office document. {_EXPORT}",
    _OFFICE + rb".*PK\x03\x04.{26}ppt/": f"a PowerPoint office document. {_EXPORT}",
    rb"PK\x03\x04.{26}mimetype.{0,64}opendocument": f"an OpenDocument office document. {_EXPORT}",
    rb"PK\x03\x04.{26}mimetype.{0,64}epub": f"an EPUB book. {_EXPORT}",
    _OFFICE: f"an office document. {_EXPORT}",
    rb"\xd0\xcf\x11\xe0": f"a Microsoft Office document (.doc, .xls, .ppt or .msg). {_EXPORT}",
    rb"\{\\rtf": f"an RTF office document. {_EXPORT}",
    rb"PK(\x03\x04|\x05\x06|\x07\x08)": f"an archive (ZIP). {_UNPACK}",
    rb"\x1f\x8b": f"an archive (gzip). {_UNPACK}",
    rb"7z\xbc\xaf": f"an archive (7z). {_UNPACK}",
    rb"Rar!": f"an archive (RAR). {_UNPACK}",
    rb"BZh[1-9]": f"an archive (bzip2). {_UNPACK}",
    rb"\xfd7zXZ": f"an archive (xz). {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"an archive (Zstandard). {_UNPACK}",
    rb".{257}ustar": f"an archive (tar). {_UNPACK}",
    rb"....ftyp(....){0,12}avi[fs]": f"an AVIF image. {_CONVERT}",
    rb"AT&TFORM": f"a DjVu document. {_CONVERT}",
    rb"(\xef\xbb\xbf)?\s*(<[?!][^>]{0,500}>\s*){0,5}<svg": f"an SVG drawing. {_CONVERT}",
    rb"%!PS": f"a PostScript file. {_CONVERT}",
    _ENVELOPE + rb"\x03": "an encrypted envelope (.p7m). Decrypt it and send the document inside.",
}
# An object must follow, so that a text that only mentions the header does not match.
_LATE_PDF_HEADER = re.compile(rb"%PDF-\d\.\d.{0,1024}?\d+\s+\d+\s+obj", re.DOTALL)
_BASE64 = re.compile(
    rb"(\xef\xbb\xbf)?((MIME-Version|Content-)([^\r\n]+\r?\n){1,20})?\s*(-----BEGIN [^-]{1,40}-----\s+)?"
    rb"(?P<start>[A-Za-z0-9+/]{24})"
)
_HTML = re.compile(rb"\s*<.{0,20000}?\b(?<=[< ])(html|head|body|title|script|div)\b", re.DOTALL | re.IGNORECASE)


def identify(head: bytes) -> str:
    """Returns "PDF", or the name of an image format or of a wrapper (see `unwrap`). Raises DocumentError otherwise."""
    for name, signature in _SUPPORTED.items():
        if re.match(signature, head, re.DOTALL):
            return name
    for signature, advice in _REFUSED.items():
        if re.match(signature, head, re.DOTALL):
            raise DocumentError("unsupported_format", f"This file is {advice}")
    if base64_start(head) is not None:
        return "BASE64"
    if pdf_start(head):
        return "LATE_PDF"
    if _HTML.match(head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")):  # UTF-16 too.
        raise DocumentError(
            "unsupported_format",
            "This file is a web page (HTML), which a failed download often leaves. "
            "Download it again, or print it to PDF.",
        )
    raise DocumentError(
        "unsupported_format",
        "This file is not a PDF or a supported image. Send a PDF, PNG, JPEG, TIFF, HEIC, WebP, JPEG 2000, GIF or BMP.",
    )


def base64_start(head: bytes) -> int | None:
    """The offset of a base64-encoded PKCS #7 envelope, after any PEM or MIME header."""
    text = _BASE64.match(head)
    return text.start("start") if text and re.match(_ENVELOPE, base64.b64decode(text["start"]), re.DOTALL) else None


def pdf_start(head: bytes) -> int:
    """The number of junk bytes before a PDF's header."""
    header = _LATE_PDF_HEADER.search(head) or re.search(rb"%PDF-\d\.\d[\r\n]", head[:1024])
    return header.start() if header else 0


def readable_name(name: str | os.PathLike[str]) -> str:
    """A file's name need not be valid UTF-8, and JSON must be."""
    return os.fsencode(name).decode(errors="replace")


def is_junk(name: str) -> bool:
    """True for a folder marker, or a metadata or lock file that a desktop system creates."""
    base = name.rpartition("/")[2]
    return not base or base.lower() in _JUNK_FILES or base.startswith(("._", "~$")) or base.endswith(_FOLDER_MARKER)
