"""Each supported kind of file looks, once split and rendered, like the clean page inside it."""

import gzip
import io
import struct
import tarfile
import zlib

import pikepdf
import pillow_heif
import pytest
from pikepdf import Dictionary, Name
from PIL import Image, ImageChops

from devstack.samples.files import archive, difference, edit_pdf, encode, encrypted, pdf, text_page
from pagefleet.config import Limits
from pagefleet.documents.file_types import is_junk
from pagefleet.documents.render import render
from pagefleet.documents.sandboxed import open_sandboxed
from pagefleet.errors import DocumentError, PageError
from pagefleet.ocr.engines.paddle import read_page
from tests.support.envelopes import WRAPPERS, signed, signed_as_a_stream

PAGE = text_page("The appeal is upheld", "and the order is set aside", size=(1600, 1200))
BITS = PAGE.convert("1", dither=Image.Dither.NONE)
WIDTH, HEIGHT = 768, 576


@pytest.fixture
def opened(tmp_path):
    def opened(content):
        (tmp_path / "file").write_bytes(content)
        return open_sandboxed(tmp_path / "file", Limits())

    return opened


@pytest.fixture
def only_page(opened):
    def only_page(content):
        with opened(content) as document:
            assert document.page_count == 1
            return document.page_file(1)

    return only_page


def changed(change, image=PAGE):
    return edit_pdf(pdf(image), lambda document: change(document, document.pages[0]))


def with_scan(data, **entries):
    def replace(document, page):
        shape = {"Subtype": Name.Image, "Width": PAGE.width, "Height": PAGE.height}
        page.Resources.XObject.image = document.make_stream(data, **shape, **entries)

    return changed(replace)


def group4():
    tiff = encode(ImageChops.invert(BITS), "TIFF", compression="group4", strip_size=2**30)
    tags = Image.open(io.BytesIO(tiff)).tag_v2
    return tiff[tags[273][0] :][: tags[279][0]]


def jbig2():
    """A page segment, and one generic region coded as a fax is."""
    size = struct.pack(">II", *PAGE.size) + bytes(8)
    segments = [(48, size + bytes(3)), (38, size + b"\x00\x01" + group4())]
    return b"".join(struct.pack(">IBBBI", n, kind, 0, 1, len(data)) + data for n, (kind, data) in enumerate(segments))


def layered(document, page):
    """A dark picture that shows only through a stencil of the letters, as copiers write."""
    shape = {"Subtype": Name.Image, "Width": PAGE.width, "Height": PAGE.height}
    stencil = document.make_stream(zlib.compress(BITS.tobytes()), **shape, ImageMask=True, Filter=Name.FlateDecode)
    colour = {"Width": 1, "Height": 1, "BitsPerComponent": 8, "ColorSpace": Name.DeviceGray}
    page.Resources.XObject.image = document.make_stream(b"\0", Subtype=Name.Image, Mask=stencil, **colour)


def in_units_of(factor, **entries):
    def change(document, page):
        page.MediaBox = [0, 0, WIDTH / factor, HEIGHT / factor]
        page.contents_add(f"{1 / factor} 0 0 {1 / factor} 0 0 cm ".encode(), prepend=True)
        for key, value in entries.items():
            page[f"/{key}"] = value

    return changed(change)


def with_added_content(content, **resources):
    def change(document, page):
        page.Resources.Font = Dictionary(F=Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica))
        for key, make in resources.items():
            page.Resources[f"/{key}"] = make(document)
        page.contents_add(content)

    return changed(change)


def hidden_layer(document):
    layer = document.make_indirect(Dictionary(Type=Name.OCG, Name="Draft"))
    document.Root.OCProperties = Dictionary(OCGs=[layer], D=Dictionary(OFF=[layer]))
    return Dictionary(Draft=layer)


def cropped(document, page):
    page.MediaBox, page.CropBox = [-200, -200, 1000, 1000], [0, 0, WIDTH, HEIGHT]
    page.contents_add(b" -200 -200 150 1200 re f")


def inherited_rotation(document, page):
    document.Root.Pages.Rotate = 90


def heic(*images):
    file, output = pillow_heif.HeifFile(), io.BytesIO()
    for image in images:
        file.add_from_pillow(image.convert("RGB"))
    file.save(output, quality=80, enc_params={"preset": "ultrafast"})
    return output.getvalue()


ONE_BIT = {"BitsPerComponent": 1, "ColorSpace": Name.DeviceGray}
KINDS = {
    "rotate": lambda: changed(inherited_rotation, PAGE.rotate(90, expand=True)),
    "cropbox": lambda: changed(cropped),
    "userunit": lambda: in_units_of(20, UserUnit=20),
    "tiny page": lambda: in_units_of(12),
    "huge page": lambda: in_units_of(1 / 18),
    "jbig2": lambda: with_scan(jbig2(), Filter=Name.JBIG2Decode, **ONE_BIT),
    "ccitt": lambda: with_scan(
        group4(), Filter=Name.CCITTFaxDecode, DecodeParms=Dictionary(K=-1, Columns=PAGE.width), **ONE_BIT
    ),
    "jpx": lambda: with_scan(encode(PAGE, "JPEG2000"), Filter=Name.JPXDecode),
    "masked layers": lambda: changed(layered),
    "old text layer": lambda: with_added_content(b" BT 3 Tr /F 90 Tf 20 200 Td (Th3 app#al !s) Tj ET"),
    "hidden layer": lambda: with_added_content(b" /OC /Draft BDC 0 0 700 300 re f EMC", Properties=hidden_layer),
    "owner password": lambda: encrypted(pdf(PAGE), user=""),
    "junk first": lambda: b"HTTP/1.1 200 OK\r\n\r\n" + pdf(PAGE),
    "a web page first": lambda: (
        b"<html>" + b"Warning<br>" * 900 + edit_pdf(pdf(PAGE), object_stream_mode=pikepdf.ObjectStreamMode.generate)
    ),
    "heic": lambda: heic(PAGE),
    "signed image": lambda: signed(encode(PAGE, "TIFF")),
    **{f"p7m, {name}": lambda wrap=wrap: wrap(pdf(PAGE)) for name, wrap in WRAPPERS.items()},
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_looks_like_the_clean_page(only_page, kind):
    image = render(only_page(KINDS[kind]()), 150).image
    assert PAGE.width <= image.width + 1 < 4100
    assert difference(PAGE, image) < difference(PAGE, text_page()) / 2


def test_each_picture_in_a_heic_is_a_page(opened):
    with opened(heic(text_page(), PAGE)) as document:
        assert difference(PAGE, render(document.page_file(2), 150).image) < difference(PAGE, text_page()) / 2


def test_white_letters_on_transparency_do_not_vanish(only_page):
    white = Image.merge("LA", [Image.new("L", PAGE.size, 255), ImageChops.invert(PAGE)])
    assert "appeal is upheld" in read_page(only_page(encode(white))).blocks[0].text


def test_what_was_filled_in_stamped_or_typed_on_a_page_is_read(only_page):
    note = "A note that is far too long to fit on one line of its box, down to the last word"

    def fill(document, page):
        fonts = Dictionary(Helv=Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica))

        def annotation(kind, bottom, height=30, **entries):
            box = [80, bottom, 380, bottom + height]
            return document.make_indirect(Dictionary(Subtype=kind, Rect=box, F=4, DA="/Helv 14 Tf 0 g", **entries))

        def showing(text):
            shape = {"Subtype": Name.Form, "BBox": [0, 0, 300, 30], "Resources": Dictionary(Font=fonts)}
            return Dictionary(N=document.make_stream(b"BT /Helv 14 Tf 2 8 Td (%s) Tj ET" % text, **shape))

        fields = [
            annotation(Name.Widget, 330, FT=Name.Tx, T="city", V="Città di Forlì"),
            annotation(Name.Widget, 280, FT=Name.Tx, T="sum", V="Nine hundred", AP=showing(b"Stale")),
        ]
        stamp = annotation(Name.Stamp, 230, AP=showing(b"RECEIVED 12 MAY"))
        page.Annots = [*fields, stamp, annotation(Name.FreeText, 120, 60, Contents=note)]
        document.Root.AcroForm = Dictionary(Fields=fields, DR=Dictionary(Font=fonts), NeedAppearances=True)

    text = " ".join(block.text for block in read_page(only_page(changed(fill))).blocks)
    for phrase in ("appeal is upheld", "Città di Forlì", "Nine hundred", "RECEIVED 12 MAY", "the last word"):
        assert phrase in text
    assert "Stale" not in text


def test_one_bad_page_fails_alone(opened):
    def corrupt(document):
        del document.pages[1].Resources.XObject["/image"]

    with opened(edit_pdf(pdf(PAGE, PAGE, PAGE), corrupt)) as document:
        with pytest.raises(PageError, match="missing"):
            document.page_file(2)
        assert difference(PAGE, render(document.page_file(3), 150).image) < difference(PAGE, text_page()) / 2


def portfolio(document, page):
    document.attachments["ruling.pdf"], document.Root.Collection = pdf(PAGE), Dictionary()


def tar():
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as file:
        file.addfile(tarfile.TarInfo("scan.pdf"))
    return output.getvalue()


REFUSED = {
    "a Word office document. Export": lambda: archive("word/document.xml"),
    "an Excel office document. Export": lambda: archive("xl/workbook.xml"),
    "a PowerPoint office document. Export": lambda: archive("ppt/presentation.xml"),
    "Microsoft Office document": lambda: bytes.fromhex("d0cf11e0a1b11ae1") + pdf(PAGE),
    "ZIP.. Unpack": lambda: archive("scan.pdf"),
    r"\(ZIP": lambda: archive("password/document.pdf"),
    "gzip.. Unpack": lambda: gzip.compress(pdf(PAGE), 0),
    "tar.. Unpack": tar,
    "a web page .HTML": lambda: "<!-- saved -->\n<HTML><body>It starts with %PDF-1.4".encode("utf-16"),
    "AVIF": lambda: b"\0\0\0\x1cftypavif\0\0\0\0avifmif1miaf",
    "portfolio": lambda: changed(portfolio),
    "XFA": lambda: changed(lambda document, page: setattr(document.Root, "NeedsRendering", True)),
    "without its document": lambda: signed(pdf(PAGE), detached=True),
    "inside this signed envelope is a Word": lambda: signed(archive("word/document.xml")),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unsupported_file_is_refused_with_its_type_named(only_page, name):
    with pytest.raises(DocumentError, match=name) as refusal:
        only_page(REFUSED[name]())
    assert refusal.value.code == "unsupported_format"


@pytest.mark.parametrize("wrap", [signed, signed_as_a_stream])
def test_a_truncated_signed_envelope_says_so(only_page, wrap):
    content = wrap(pdf(PAGE))
    for end in (20, 40, 60, 1068, len(content) // 2):
        with pytest.raises(DocumentError, match="cut short"):
            only_page(content[:end])


def test_desktop_metadata_files_and_folder_markers_are_skipped():
    assert all(map(is_junk, ["a/", "a_$folder$", "a/.DS_Store", "THUMBS.DB", "a/._scan.pdf", "~$letter.docx"]))
    assert not any(map(is_junk, [".scan.pdf", "thumbs.db.pdf", "Thumbs.db/scan"]))
