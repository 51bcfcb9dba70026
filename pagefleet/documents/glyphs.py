"""The characters that a PDF page's content draws, whether or not they can be seen."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

Area = tuple[float, float, float, float]
"""Left, top, right and bottom, in points from the top left of the page as it is shown."""

_DEEPEST_FORM = 64
_PRECISION = 100_000
_TALLEST_GLYPH = 1.6  # In ems.


class Break(IntEnum):
    """The evidence that a glyph starts a word."""

    NONE = 0
    DOUBTFUL = 1
    INFERRED = 2
    """pdfium found a gap."""
    SPACE = 3


@dataclass(eq=False)
class Run:
    """What one operator of the content draws."""

    handle: Any
    clips: bool
    """Its outlines limit where later objects are painted."""
    font: bytes = b""
    size: float = 0
    """The em in points, after all scaling."""
    narrowing: float = 1
    """The horizontal scale over the vertical one."""
    angle: float = 0
    matrix: tuple[float, ...] = ()


@dataclass(eq=False)
class Glyph:
    text: str
    run: Run
    ink: Area
    cell: Area
    """It spans the glyph's advance and the font's height."""
    baseline: float
    offset: float
    """How far it is from the start of its run, in text space."""
    break_before: Break
    has_unicode: bool


@contextmanager
def only_page(page_file: bytes) -> Iterator[pdfium.PdfPage]:
    with closing(pdfium.PdfDocument(page_file)) as pdf:
        pdf.init_forms()
        yield pdf[0]


def page_objects(page: pdfium.PdfPage, kind: int) -> list[Any]:
    """In the order of drawing, with those inside form XObjects."""
    return list(page.get_objects(filter=[kind], max_depth=_DEEPEST_FORM))


def least_size(handle: Any) -> float:
    """The width or the height of a text object's em, whichever is less, in the units of its page or form."""
    matrix, size = raw.FS_MATRIX(), ctypes.c_float()
    raw.FPDFPageObj_GetMatrix(handle, matrix)
    raw.FPDFTextObj_GetFontSize(handle, size)
    return abs(size.value) * min(math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d))


def mark_names(handle: Any) -> Iterator[str]:
    """The tags of the marked content that an object is in, from the outermost."""
    for index in range(raw.FPDFPageObj_CountMarks(handle)):
        name = (raw.FPDF_WCHAR * 64)()
        raw.FPDFPageObjMark_GetName(raw.FPDFPageObj_GetMark(handle, index), name, ctypes.sizeof(name), ctypes.c_ulong())
        yield bytes(name).decode("utf-16-le", errors="replace").rstrip("\0")


def runs_of(page: pdfium.PdfPage) -> list[Run]:
    return [
        Run(text.raw, raw.FPDFTextObj_GetTextRenderMode(text) > raw.FPDF_TEXTRENDERMODE_INVISIBLE)
        for text in page_objects(page, raw.FPDF_PAGEOBJ_TEXT)
    ]


def glyphs_of(page: pdfium.PdfPage, runs: list[Run]) -> list[Glyph]:
    """Without white space. pdfium leaves out a glyph that repeats another at the same position."""
    for handle in (run.handle for run in runs):  # /ActualText replaces the glyphs' own text, and nobody sees it.
        for index in range(raw.FPDFPageObj_CountMarks(handle)):
            raw.FPDFPageObjMark_RemoveParam(handle, raw.FPDFPageObj_GetMark(handle, index), b"ActualText")
    by_address, shown = {_address(run.handle): run for run in runs}, _to_shown(page)
    glyphs, gap, x, y = [], Break.INFERRED, ctypes.c_double(), ctypes.c_double()
    with closing(page.get_textpage()) as text:
        for index in range(text.count_chars()):
            code = raw.FPDFText_GetUnicode(text, index)
            character = "-" if raw.FPDFText_IsHyphen(text, index) == 1 else chr(min(code, 0x10FFFF))
            run = by_address.get(_address(raw.FPDFText_GetTextObject(text, index)))
            if character.isspace() or run is None:
                gap = max(gap, Break.INFERRED if raw.FPDFText_IsGenerated(text, index) else Break.SPACE)
                continue
            if not run.matrix:
                _describe(run, text, index)
            raw.FPDFText_GetCharOrigin(text, index, x, y)
            ink, cell = (shown(*text.get_charbox(index, loose=loose)) for loose in (False, True))
            baseline, offset = shown(x.value, y.value, x.value, y.value)[1], _offset(run, x.value, y.value)
            has_unicode = not raw.FPDFText_HasUnicodeMapError(text, index)
            glyphs.append(Glyph(character, run, ink, cell, baseline, offset, gap, has_unicode))
            gap = Break.NONE
    _correct_sizes(glyphs)
    return glyphs


def _address(handle: Any) -> int:
    return ctypes.addressof(handle.contents) if handle else 0


def _describe(run: Run, text: pdfium.PdfTextPage, index: int) -> None:
    matrix, name = raw.FS_MATRIX(), ctypes.create_string_buffer(128)
    raw.FPDFText_GetMatrix(text, index, matrix)
    raw.FPDFText_GetFontInfo(text, index, name, len(name), None)
    run.matrix, run.font = (matrix.a, matrix.b, matrix.c, matrix.d, matrix.e, matrix.f), name.value
    across, up = math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)
    run.size, run.narrowing = abs(raw.FPDFText_GetFontSize(text, index)) * up, across / up if up else 0
    run.angle = math.atan2(matrix.b, matrix.a)


def _offset(run: Run, x: float, y: float) -> float:
    a, b, c, d, e, f = run.matrix
    if not (determinant := a * d - b * c):
        return 0
    # One of the two terms is zero, depending on whether the font writes across or down.
    return (d * (x - e) - c * (y - f) + a * (y - f) - b * (x - e)) / determinant


def _correct_sizes(glyphs: list[Glyph]) -> None:
    """A Type 3 font has units of its own, so its nominal size can be far from that of its glyphs."""
    tallest = defaultdict[tuple[bytes, float], float](float)
    for glyph in glyphs:
        key = glyph.run.font, glyph.run.size
        tallest[key] = max(tallest[key], glyph.ink[3] - glyph.ink[1])
    for run in {glyph.run for glyph in glyphs}:
        if tallest[run.font, run.size] > _TALLEST_GLYPH * run.size:
            run.size = tallest[run.font, run.size]


def _to_shown(page: pdfium.PdfPage) -> Callable[[float, float, float, float], Area]:
    """Applies the page's rotation and crop box to a rectangle."""
    converter, (width, height) = pdfium.PdfPosConv(page, (0, 0, _PRECISION, _PRECISION, 0)), page.get_size()
    (x0, y0), (x1, y1) = converter.to_page(0, 0), converter.to_page(_PRECISION, _PRECISION)
    is_sideways = page.get_rotation() in (90, 270)

    def shown(left: float, bottom: float, right: float, top: float) -> Area:
        xs = sorted(((left - x0) / (x1 - x0), (right - x0) / (x1 - x0)))
        ys = sorted(((bottom - y0) / (y1 - y0), (top - y0) / (y1 - y0)))
        xs, ys = (ys, xs) if is_sideways else (xs, ys)
        return xs[0] * width, ys[0] * height, xs[1] * width, ys[1] * height

    return shown
