"""Small generated documents, valid and broken."""

import io
import textwrap
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pikepdf
from PIL import Image, ImageChops, ImageDraw, ImageFont

from devstack.samples.prose import prose

CHECKOUT = Path(__file__).parents[2]
SCANS = CHECKOUT / "examples/scans"
CORPUS = CHECKOUT.parent / "shared/corpus"
A4 = (1654, 2339)


def text_page(*lines: str, size: tuple[int, int] = (800, 600), background: int = 255, ink: int = 0) -> Image.Image:
    """A greyscale page with these lines of text, at 10% of its width and at every 10% of its height."""
    image = Image.new("L", size, background)
    for number, line in enumerate(lines, 1):
        ImageDraw.Draw(image).text((size[0] / 10, number * size[1] / 10), line, ink, ImageFont.load_default(28))
    return image


def full_page(seed: int = 0) -> Image.Image:
    image = text_page(size=A4)
    for row, line in enumerate(textwrap.wrap(prose(2600, seed), 85)):
        ImageDraw.Draw(image).text((200, 200 + 44 * row), line, 0, ImageFont.load_default(28))
    return image


def grainy(image: Image.Image, strength: float) -> Image.Image:
    grain = np.random.default_rng(0).normal(0, strength, image.size[::-1])
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


def difference(one: Image.Image, other: Image.Image) -> float:
    return float(np.asarray(ImageChops.difference(one.convert("L"), other.convert("L").resize(one.size))).mean())


def encode(image: Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    output = io.BytesIO()
    image.copy().save(output, kind, **options)
    return output.getvalue()


def pdf(*images: Image.Image) -> bytes:
    return encode(
        images[0],
        "PDF",
        save_all=True,
        append_images=[image.copy() for image in images[1:]],
        resolution=150,
        quality=90,
    )


def edit_pdf(content: bytes, change: Callable[[pikepdf.Pdf], object] = lambda _: None, **save_options: Any) -> bytes:
    output = io.BytesIO()
    with pikepdf.open(io.BytesIO(content)) as document:
        change(document)
        document.save(output, **save_options)
    return output.getvalue()


def typed(text: str, before: bytes = b"", onto: bytes | None = None) -> bytes:
    """A born-digital page, new or drawn over the PDF `onto`. The operators in `before` precede the text."""
    output, lines = io.BytesIO(), textwrap.wrap(text, 80)
    with pikepdf.open(io.BytesIO(onto)) if onto else pikepdf.new() as document:
        page = document.pages[0] if onto else document.add_blank_page()
        font = pikepdf.Dictionary(Type=pikepdf.Name.Font, Subtype=pikepdf.Name.Type1, BaseFont=pikepdf.Name.Helvetica)
        page.add_resource(font, pikepdf.Name.Font, pikepdf.Name.F)
        shown = "".join(f"<{line.encode().hex()}> ' " for line in lines)
        page.contents_add(before + f" BT /F 11 Tf 14 TL 70 620 Td {shown} ET".encode())
        document.save(output, deterministic_id=True)
    return output.getvalue()


def encrypted(content: bytes, user: str = "secret") -> bytes:
    return edit_pdf(content, encryption=pikepdf.Encryption(user=user, owner="owner"))


def archive(member: str) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as file:
        file.writestr(member, pdf(text_page("Inside an archive")))
    return output.getvalue()


def bad_files() -> dict[str, tuple[bytes, str, str]]:
    """For each file's name: its content, the code that it must fail with, and part of the expected advice."""
    good = pdf(text_page("First page"), text_page("Second page"))
    jpeg = encode(text_page("Half of this is missing"), "JPEG")
    return {
        "empty.pdf": (b"", "empty_file", "again"),
        "garbage.pdf": (b"%PDF-1.7\n" + bytes(range(256)) * 8, "corrupt_file", "fresh copy"),
        "cut-short.pdf": (good[: len(good) * 3 // 4], "corrupt_file", "again"),
        "cut-short.jpg": (jpeg[: len(jpeg) // 2], "corrupt_file", "fresh copy"),
        "locked.pdf": (encrypted(good), "password_required", "--password"),
        "letter.docx": (archive("word/document.xml"), "unsupported_format", "Export it as a PDF"),
        "notes.pdf": (b"Only some words.\n", "unsupported_format", "Send a PDF"),
    }
