"""A shown string's character codes, and how far each moves the text position."""

from collections.abc import Iterable

import pikepdf
from pikepdf import Dictionary
from pypdfium2 import raw

from pagefleet.documents.glyphs import only_page, page_objects
from pagefleet.documents.page_copy import PageCopier
from pagefleet.exports.searchable.text_operators import ShownText

_TWO_BYTE_ENCODINGS = ("Identity", "UCS2", "UTF16")


def codes_of(text: ShownText) -> list[bytes | float]:
    """Its items, with each string cut into codes. A string whose codes vary in length is left whole."""
    font = text.state.font
    length: int | None = 1
    if isinstance(font, Dictionary) and font.get("/Subtype") == "/Type0":
        encoding = font.get("/Encoding")
        is_regular = not isinstance(encoding, pikepdf.Name) or any(one in str(encoding) for one in _TWO_BYTE_ENCODINGS)
        length = 2 if is_regular else None
    codes: list[bytes | float] = []
    for item in text.items:
        if isinstance(item, bytes):
            codes += [
                item[start : start + (length or len(item))] for start in range(0, len(item), length or len(item) or 1)
            ]
        else:
            codes.append(item)
    return codes


def advances_of(pdf: pikepdf.Pdf, texts: Iterable[ShownText]) -> dict[int, list[float]]:
    """For each of `codes_of`, in text space. pdfium measures them, since it knows the metrics of every kind of font.

    Each code is drawn twice on a scratch page, and the second starts where the first ends.
    """
    fonts, names = Dictionary(), dict[bytes, str]()

    def trial(text: ShownText, code: bytes) -> bytes:
        state = text.state
        font = state.font if isinstance(state.font, Dictionary) else Dictionary()
        fonts[name := names.setdefault(font.unparse(), f"/F{len(names)}")] = font
        settings = f"{name} {state.size:f} Tf {state.character_spacing:f} Tc {state.word_spacing:f} Tw"
        return f"BT {settings} <{code.hex()}> Tj <{code.hex()}> Tj ET\n".encode()

    plans = {
        text.number: [
            trial(text, code) if isinstance(code, bytes) else -code / 1000 * text.state.size for code in codes_of(text)
        ]
        for text in texts
    }
    scripts = list(dict.fromkeys(step for plan in plans.values() for step in plan if isinstance(step, bytes)))
    scratch = Dictionary(
        Type=pikepdf.Name.Page, Resources=Dictionary(Font=fonts), Contents=pdf.make_stream(b"".join(scripts))
    )
    with only_page(PageCopier(pdf).page_file(pikepdf.Page(pdf.make_indirect(scratch)))) as page:
        seconds = [drawn.get_matrix() for drawn in page_objects(page, raw.FPDF_PAGEOBJ_TEXT)[1::2]]
    trials = {script: start.e + start.f for script, start in zip(scripts, seconds, strict=True)}
    return {
        number: [trials[step] if isinstance(step, bytes) else step for step in plan] for number, plan in plans.items()
    }
