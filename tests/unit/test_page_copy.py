import io
import zlib

import pikepdf
import pytest
from pikepdf import Dictionary, Name

from devstack.samples.files import difference, edit_pdf
from devstack.samples.long_pdfs import SHAPES, long_pdf
from devstack.samples.typeset import hiding_places, typeset
from pagefleet.documents.page_copy import PageCopier, saved
from pagefleet.documents.render import render


@pytest.mark.parametrize("shape", SHAPES)
def test_copying_a_page_touches_no_more_objects_in_a_longer_file(shape):
    """Objects that were copied and then dropped count too, since they took the time."""
    counts = []
    for pages in (2, 40):
        with long_pdf(pages, shape) as pdf, PageCopier(pdf).copy(pdf.pages[0]) as single:
            counts.append(len(single.objects))
            assert difference(render(saved(single), 50).image, render(saved(pdf), 50).image) == 0
    assert counts[0] == counts[1]


def form(pdf, content, **entries):
    return pdf.make_stream(content, Subtype=Name.Form, BBox=[0, 0, 612, 792], **entries)


def with_form(name, **entries):
    def change(pdf):
        pdf.pages[0].Resources.XObject[name] = form(pdf, b"BT /C 40 Tf 70 300 Td (In a form) Tj ET", **entries)

    return change


def with_layer_policy(pdf):
    policy = Dictionary(Type=Name.OCMD, OCGs=[pdf.pages[0].Resources.Properties.Off], P=Name.AllOff)
    with_form("/X", OC=pdf.make_indirect(policy))(pdf)


def with_pattern(pdf):
    resources = pdf.pages[0].Resources
    tile = form(pdf, b"BT /C 9 Tf 2 2 Td (x) Tj ET", PatternType=1, PaintType=1, TilingType=1, XStep=9, YStep=9)
    tile.BBox, tile.Resources, resources.Pattern = [0, 0, 9, 9], resources, Dictionary(P=tile)


def with_masked_image(pdf):
    def image(data, **entries):
        shape = {"Width": 2, "Height": 1, "BitsPerComponent": 8, "ColorSpace": Name.DeviceGray}
        return pdf.make_stream(data, Subtype=Name.Image, **shape, **entries)

    filters = {
        "Filter": [Name.ASCIIHexDecode, Name.FlateDecode],
        "DecodeParms": [None, Dictionary(Predictor=2, Columns=2)],
    }
    scan = image(zlib.compress(b"\x40\x40").hex().encode(), SMask=image(b"\x80\xff"), Decode=[1, 0.25], **filters)
    scan["/Odd\udce9"], scan.Name = True, Name.Im_1
    pdf.pages[0].Resources.XObject.X = scan


def with_damaged_form(pdf):
    pdf.pages[0].Resources.XObject.X = form(pdf, b"not deflated", Filter=Name.FlateDecode, Resources=Dictionary())


@pytest.mark.parametrize(
    "source",
    [
        typeset("/X Do", with_form("/X")),
        typeset("/X Do", with_form("/X", Resources=Dictionary())),
        typeset("/A#20b#e9 Do", with_form("/A b\udce9")),
        typeset("/X Do", with_layer_policy),
        typeset("/Pattern cs /P scn 70 300 90 90 re f", with_pattern),
        typeset("90 0 0 90 70 300 cm /X Do", with_masked_image),
        typeset("90 0 0 90 70 300 cm /X Do", with_masked_image).replace(b"/Im_1", b"/Im#1"),
        typeset("/X Do", with_damaged_form),
        hiding_places()["in a hidden layer"],
        hiding_places()["under an annotation"],
        edit_pdf(typeset(""), lambda pdf: pdf.pages[0].rotate(90, relative=True)),
    ],
    ids=[
        "no resources",
        "empty resources",
        "odd name",
        "policy",
        "pattern",
        "masked image",
        "stray # in a name",
        "damaged",
        "layer",
        "annotation",
        "rotated",
    ],
)
def test_the_copy_looks_like_the_page(source):
    with pikepdf.open(io.BytesIO(source)) as pdf:
        copy = PageCopier(pdf).page_file(pdf.pages[0])
    assert difference(render(copy, 50).image, render(source, 50).image) == 0
