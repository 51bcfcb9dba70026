"""Long PDFs whose pages share objects in the ways that common PDF writers do."""

import io
from collections.abc import Callable

import pikepdf
from pikepdf import Dictionary, Name
from PIL import Image

_PAGE = [0, 0, 612, 792]


def _add_scans(pdf: pikepdf.Pdf, pages: int, side: int) -> None:
    """Each page has an image and a resource dictionary of its own."""
    jpeg = io.BytesIO()
    Image.effect_noise((side, side), 60).save(jpeg, "JPEG")
    shape = {"Width": side, "Height": side, "BitsPerComponent": 8, "ColorSpace": Name.DeviceGray}
    for number in range(pages):
        data = jpeg.getvalue() + str(number).encode()
        image = pdf.make_stream(data, Subtype=Name.Image, Filter=Name.DCTDecode, **shape)
        page = pdf.add_blank_page()
        page.Resources = Dictionary(XObject=Dictionary({f"/I{number}": image}))
        page.Contents = pdf.make_stream(b"612 0 0 792 0 0 cm /I%d Do" % number)


def _share_resources(pdf: pikepdf.Pdf) -> None:
    """One dictionary lists every image, as FPDF, TCPDF and jsPDF write it."""
    images = {name: image for page in pdf.pages for name, image in page.Resources.XObject.items()}
    shared = pdf.make_indirect(Dictionary(XObject=Dictionary(images)))
    for page in pdf.pages:
        page.Resources = shared


def _use_templates(pdf: pikepdf.Pdf) -> None:
    """Each page draws a form XObject, and the forms and the pages all share one resource dictionary."""
    _share_resources(pdf)
    for number, page in enumerate(pdf.pages):
        form = pdf.make_stream(page.Contents.read_bytes(), Subtype=Name.Form, BBox=_PAGE, Resources=page.Resources)
        page.Resources.XObject[f"/T{number}"] = form
        page.Contents = pdf.make_stream(b"/T%d Do" % number)


def _add_fields(pdf: pikepdf.Pdf) -> None:
    """Each page has a filled field. They have one parent, from which they inherit their type."""
    parent = pdf.make_indirect(Dictionary(T="form", FT=Name.Tx, DA="/Helv 12 Tf 0 g", Kids=[]))
    for number, page in enumerate(pdf.pages):
        field = Dictionary(Subtype=Name.Widget, Rect=[70, 700, 300, 720], T=f"f{number}", V=f"Answer {number}", F=4)
        field.Parent, field.P = parent, page.obj
        page.Annots = [widget := pdf.make_indirect(field)]
        parent.Kids.append(widget)
    font = pdf.make_indirect(Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica))
    pdf.Root.AcroForm = Dictionary(Fields=[parent], DR=Dictionary(Font=Dictionary(Helv=font)))


SHAPES: dict[str, Callable[[pikepdf.Pdf], None]] = {
    "separate resources": lambda _: None,
    "shared resources": _share_resources,
    "shared templates": _use_templates,
    "form fields": _add_fields,
}


def long_pdf(pages: int, shape: str = "separate resources", side: int = 16) -> pikepdf.Pdf:
    """Each page shows a different square image of `side` pixels."""
    pdf = pikepdf.new()
    _add_scans(pdf, pages, side)
    SHAPES[shape](pdf)
    return pdf
