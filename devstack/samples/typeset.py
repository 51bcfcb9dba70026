"""Born-digital pages with text that is hidden, raised, struck out or set in columns."""

import io
import textwrap
from collections.abc import Callable

import pikepdf
from pikepdf import Dictionary, Name

PROSE = (
    "The appellant gave notice within the period that the statute allows, and the respondent received it in good time. "
    "Nothing in the record suggests that either party was misled about the claim, or about the date of the hearing."
)
_FONTS = {"/H": "/Helvetica", "/T": "/Times-Roman", "/C": "/Courier"}


def typeset(content: str, change: Callable[[pikepdf.Pdf], object] = lambda _: None) -> bytes:
    """`PROSE`, and then this content. Its fonts are /H, /T and /C, and its text is encoded as Windows-1252."""
    with pikepdf.new() as pdf:
        fonts = {
            name: Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name(font), Encoding=Name.WinAnsiEncoding)
            for name, font in _FONTS.items()
        }
        page = pdf.add_blank_page()
        page.Resources = pdf.make_indirect(Dictionary(Font=Dictionary(fonts), XObject=Dictionary()))
        page.Resources.ExtGState = Dictionary(Clear=Dictionary(ca=0))
        layer = pdf.make_indirect(Dictionary(Type=Name.OCG, Name="Notes"))
        page.Resources.Properties = Dictionary(Off=layer)
        pdf.Root.OCProperties = Dictionary(OCGs=[layer], D=Dictionary(OFF=[layer]))
        prose = "".join(f"({line}) ' " for line in textwrap.wrap(PROSE, 80))
        page.Contents = pdf.make_stream(f"BT /H 11 Tf 14 TL 70 700 Td {prose} ET {content}".encode("cp1252"))
        change(pdf)
        pdf.save(output := io.BytesIO(), compress_streams=False)
    return output.getvalue()


def _annotate(pdf: pikepdf.Pdf) -> None:
    look = pdf.make_stream(b"0 0 44 14 re f", Subtype=Name.Form, BBox=[0, 0, 44, 14])
    box = Dictionary(Subtype=Name.Square, Rect=[147, 496, 191, 510], F=4, AP=Dictionary(N=look))
    pdf.pages[0].Annots = [pdf.make_indirect(box)]


def _move_into_a_form(pdf: pikepdf.Pdf) -> None:
    page = pdf.pages[0]
    form = pdf.make_stream(page.Contents.read_bytes(), Subtype=Name.Form, BBox=page.MediaBox, Resources=page.Resources)
    page.Resources.XObject.Body, page.Contents = form, pdf.make_stream(b"/Body Do " + _BOX.encode())


SECRET, AROUND_THE_SECRET = "Quillon", "The source is of Dover"
# In 10-point Courier a character is 6 points wide, so the secret runs from 148 to 190.
_START = "BT /C 10 Tf 64 500 Td"
_LINE = f"{_START} (The source is {SECRET} of Dover) Tj ET"
_REST = f"{_START} [(The source is ) -4200 ( of Dover)] TJ ET"
_WORD = f"BT /C 10 Tf 148 500 Td ({SECRET}) Tj ET"
_BOX = "147 496 44 14 re f"


def hiding_places() -> dict[str, bytes]:
    """Pages that show `PROSE` and `AROUND_THE_SECRET`. Each also has `SECRET`, where nobody can see it."""
    contents = {
        "under a black box": f"{_LINE} {_BOX}",
        "under a white patch": f"{_LINE} 1 g {_BOX}",
        "under a thick line": f"{_LINE} 14 w 147 503 m 191 503 l S",
        "under a box that is too low": f"{_LINE} 147 496 44 9.3 re f",
        "under an image": f"{_LINE} q 44 0 0 14 147 496 cm BI /W 2 /H 1 /CS /G /BPC 8 ID az EI Q",
        "black on black": f"{_BOX} {_LINE}",
        "white": f"{_START} (The source is ) Tj 1 g ({SECRET}) Tj 0 g ( of Dover) Tj ET",
        "nearly white": f"{_REST} 0.98 g {_WORD}",
        "invisible": f"{_START} (The source is ) Tj 3 Tr ({SECRET}) Tj 0 Tr ( of Dover) Tj ET",
        "only a clip": f"{_REST} q 7 Tr {_WORD} Q",
        "transparent": f"{_REST} /Clear gs {_WORD}",
        "clipped": f"{_REST} q 0 0 9 9 re W n {_WORD} Q",
        "off the page": f"{_REST} BT /T 10 Tf 700 500 Td ({SECRET}) Tj ET",
        "tiny": f"{_REST} BT /H 0.8 Tf 150 500 Td ({SECRET}) Tj ET",
        "squeezed": f"{_REST} BT /H 10 Tf 4 Tz 150 500 Td ({SECRET}) Tj ET",
        "of no size": f"{_REST} BT /H 0 Tf 150 500 Td ({SECRET}) Tj ET",
        "of no width": f"{_REST} BT /H 10 Tf 0 Tz 150 500 Td ({SECRET}) Tj ET",
        "in a hidden layer": f"{_REST} /OC /Off BDC {_WORD} EMC",
        "printed twice": f"{_LINE} {_WORD} {_BOX}",
        "with replacement text": f"{_REST} /Span <</ActualText ({SECRET})>> BDC {_WORD} EMC {_BOX}",
        "with spacing": f'BT /C 5 Tf 200 Tz 9 TL 64 509 Td 0 0.01 (The source is {SECRET} of Dover) " ET {_BOX}',
    }
    return {name: typeset(content) for name, content in contents.items()} | {
        "under an annotation": typeset(_LINE, _annotate),
        "in a form": typeset(_LINE, _move_into_a_form),
    }
