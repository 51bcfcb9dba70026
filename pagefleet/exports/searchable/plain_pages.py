"""A quick test that spares most born-digital pages the renderings that look for hidden text."""

import ctypes

import pypdfium2 as pdfium
from pypdfium2 import raw

from pagefleet.documents.glyphs import least_size, mark_names

_DARK, _LIGHT = 160, 230  # Of 255.
_MIN_SIZE = 3  # In points.
_MOST_COMPARISONS = 200_000
_Bounds = tuple[float, float, float, float]


def is_plain(page: pdfium.PdfPage) -> bool:
    """Whether all its text is dark, opaque, unclipped and within the page, on bare paper with nothing over it."""
    texts, others = list[_Bounds](), _annotations(page)
    for part in page.get_objects(max_depth=1):
        if part.type == raw.FPDF_PAGEOBJ_TEXT:
            if not _is_plain_text(part):
                return False
            texts.append(part.get_bounds())
        elif part.type == raw.FPDF_PAGEOBJ_FORM and any(page.get_objects([raw.FPDF_PAGEOBJ_TEXT], form=part)):
            return False
        elif texts or not _is_pale_path(part):
            others.append(part.get_bounds())
    left, bottom, right, top = page.get_bbox()
    return (
        len(texts) * len(others) <= _MOST_COMPARISONS
        and all(left <= x0 and bottom <= y0 and x1 <= right and y1 <= top for x0, y0, x1, y1 in texts)
        and not any(_overlap(text, other) for text in texts for other in others)
    )


def _is_plain_text(text: pdfium.PdfObject) -> bool:
    return (
        raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_FILL
        and min(_fill_colour(text), default=255) < _DARK
        and least_size(text) >= _MIN_SIZE
        and not raw.FPDFPageObj_HasTransparency(text)
        # pdfium drops a rectangular clip that holds the whole object.
        and raw.FPDFClipPath_CountPaths(raw.FPDFPageObj_GetClipPath(text)) < 0
        and "OC" not in mark_names(text)
    )


def _is_pale_path(part: pdfium.PdfObject) -> bool:
    fills, strokes = ctypes.c_int(), ctypes.c_int()
    is_path = raw.FPDFPath_GetDrawMode(part, fills, strokes)
    return bool(is_path) and not strokes.value and min(_fill_colour(part), default=0) > _LIGHT


def _fill_colour(part: pdfium.PdfObject) -> list[int]:
    channels = [ctypes.c_uint() for _ in range(4)]
    return [channel.value for channel in channels[:3]] if raw.FPDFPageObj_GetFillColor(part, *channels) else []


def _annotations(page: pdfium.PdfPage) -> list[_Bounds]:
    """A link paints nothing unless it has an appearance stream."""
    areas = []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, area = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF()
        if raw.FPDFAnnot_GetSubtype(annotation) != raw.FPDF_ANNOT_LINK or raw.FPDFAnnot_HasKey(annotation, b"AP"):
            raw.FPDFAnnot_GetRect(annotation, area)
            (left, right), (bottom, top) = sorted((area.left, area.right)), sorted((area.bottom, area.top))
            areas.append((left, bottom, right, top))
        raw.FPDFPage_CloseAnnot(annotation)
    return areas


def _overlap(one: _Bounds, other: _Bounds) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
