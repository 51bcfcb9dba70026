import contextlib
import io

import numpy as np
import pikepdf
import pytest
from PIL import Image, ImageChops
from PIL.TiffImagePlugin import IFDRational

from devstack.samples.files import archive, bad_files, difference, edit_pdf, encode, encrypted, pdf, text_page
from pagefleet.config import Limits
from pagefleet.documents import open_document, pages_to_read
from pagefleet.documents.render import render
from pagefleet.errors import DocumentError, PageError, PagefleetError
from pagefleet.ocr.image.rendered_page import render_upright

PAGES = [text_page("First page"), text_page("Second page", "has two lines"), text_page("Third page")]


@pytest.fixture
def split(tmp_path):
    def split(content, password=None, **limits):
        (tmp_path / "file").write_bytes(content)
        with open_document(tmp_path / "file", Limits(**limits), password) as document:
            return [document.page_file(number) for number in pages_to_read(document, None)]

    return split


@pytest.mark.parametrize(("content", "code", "advice"), bad_files().values(), ids=bad_files())
def test_a_bad_file_is_refused_with_advice(split, content, code, advice):
    with pytest.raises(PagefleetError, match=advice) as refusal:
        render(split(content)[0], 150)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("content", "name"),
    [(archive("scan.pdf"), "an archive"), (b"\n<!DOCTYPE html><p>Not found", "a web page"), (b"{\\rtf1", "office")],
    ids=["zip", "html", "rtf"],
)
def test_other_kinds_of_file_are_named(split, content, name):
    with pytest.raises(DocumentError, match=name):
        split(content)


@pytest.mark.parametrize(
    "content",
    [pdf(*PAGES), encode(PAGES[0], "TIFF", save_all=True, append_images=PAGES[1:])],
    ids=["pdf", "tiff"],
)
def test_each_page_comes_out_as_it_went_in(split, content):
    rendered = [render(page, 150).image for page in split(content)]
    assert [min(range(3), key=lambda index: difference(PAGES[index], page)) for page in rendered] == [0, 1, 2]


def test_a_single_image_is_copied_as_it_is(split):
    assert split(encode(PAGES[0], "JPEG")) == [encode(PAGES[0], "JPEG")]


def test_a_photos_preview_is_not_a_page(split):
    photo = PAGES[0].convert("RGB")
    assert len(split(encode(photo, "MPO", save_all=True, append_images=[photo.resize((80, 60))]))) == 1


def test_a_page_leaves_behind_the_images_of_pages_that_share_its_resources(split):
    def share(document):
        images = {f"/Im{number}": page.Resources.XObject.image for number, page in enumerate(document.pages)}
        resources = document.make_indirect(pikepdf.Dictionary(XObject=pikepdf.Dictionary(images)))
        for name, page in zip(images, document.pages, strict=True):
            page.Contents = document.make_stream(page.Contents.read_bytes().replace(b"/image", name.encode()))
            page.Resources = resources

    with pikepdf.open(io.BytesIO(split(edit_pdf(pdf(*PAGES), share))[1])) as page:
        assert list(page.pages[0].Resources.XObject.keys()) == ["/Im1"]


def test_passwords(split):
    locked = encrypted(pdf(PAGES[0]))
    assert b"/Encrypt" not in split(locked, "secret")[0]
    assert len(split(encrypted(pdf(PAGES[0]), user=""), "meant for another file")) == 1
    with pytest.raises(DocumentError, match="does not open"):
        split(locked, "wrong")


def test_a_pdf_with_a_broken_cross_reference_table_is_repaired(split):
    content = pdf(*PAGES)
    assert len(split(content[: content.rindex(b"startxref")] + b"startxref\n7\n%%EOF")) == 3


@pytest.mark.parametrize("linearize", [False, True])
def test_a_pdf_cut_anywhere_never_silently_loses_a_page(split, linearize):
    content = edit_pdf(pdf(*PAGES), linearize=linearize)
    object_ends = [index + 7 for index in range(len(content)) if content.startswith(b"endobj", index)]
    refused = 0
    for end in [*range(20, len(content), 499), *object_ends]:
        try:
            pages = split(content[:end])
            assert [render_upright(page, 72)[1].blank for page in pages] == [False] * 3, end
        except PagefleetError:
            refused += 1
    assert refused


def test_a_scan_that_cannot_be_decoded_is_not_a_blank_page(split):
    def corrupt(document):
        document.pages[0].Resources.XObject.image.write(b"\xff\xd8" + bytes(500), filter=pikepdf.Name.DCTDecode)

    with pytest.raises(PageError, match="damaged"):
        render_upright(split(edit_pdf(pdf(PAGES[0]), corrupt))[0], 150)


@pytest.mark.parametrize("limit", [{"max_bytes": 100}, {"max_pages": 2}])
def test_a_limit_is_named(split, limit):
    with pytest.raises(DocumentError, match=f"limits.{next(iter(limit))}") as refusal:
        split(pdf(*PAGES), **limit)
    assert refusal.value.code == "too_large"


def test_too_many_pixels_are_refused(split):
    with pytest.raises(DocumentError, match=r"limits\.max_pixels"):
        split(encode(PAGES[0]), max_pixels=1000)


def on_transparent_black(image):
    return Image.merge("RGBA", [Image.new("L", image.size)] * 3 + [ImageChops.invert(image)])


def stored_sideways(image):
    exif = Image.Exif()
    exif[274] = 6
    return encode(image.rotate(90, expand=True), "JPEG", exif=exif, quality=95)


@pytest.mark.parametrize(
    "content",
    [
        encode(Image.fromarray(np.asarray(PAGES[1]).astype(np.uint16) * 250 + 300), "TIFF"),
        encode(on_transparent_black(PAGES[1])),
        encode(PAGES[1].convert("CMYK"), "JPEG", quality=95),
        encode(PAGES[1].resize((800, 300)), "TIFF", dpi=(200, 100)),
        stored_sideways(PAGES[1]),
        *(encode(PAGES[1], kind) for kind in ("WEBP", "JPEG2000", "GIF", "BMP")),
    ],
    ids=["16-bit", "transparent", "cmyk", "fax", "exif", "webp", "jpeg2000", "gif", "bmp"],
)
def test_an_image_is_rendered_as_a_viewer_shows_it(split, content):
    image = render(split(content)[0], 150).image
    assert image.size == PAGES[1].size
    assert difference(PAGES[1], image) < difference(PAGES[1], text_page()) / 2


def many_frames(mode="L", **options):
    first, *rest = (page.convert(mode) for page in PAGES)
    return encode(first, "TIFF", save_all=True, append_images=rest, **options)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("1", {"compression": "group4", "dpi": (204, 98)}),
        ("1", {"compression": "group3"}),
        ("RGB", {"compression": "jpeg"}),
        ("YCbCr", {"compression": "jpeg"}),
        ("P", {"compression": "tiff_lzw"}),
        ("CMYK", {"compression": "packbits"}),
        ("I;16B", {}),
        ("L", {"tiffinfo": {282: IFDRational(0, 0), 283: IFDRational(0, 0), 274: 3}}),
    ],
)
def test_a_tiff_frame_is_copied_at_its_size_and_looks_the_same(split, mode, options):
    content = many_frames(mode, **options)
    pages = split(content)
    assert sum(map(len, pages)) <= len(content) + 100
    alone = encode(PAGES[1].convert(mode), "TIFF", **options)
    assert render(pages[1], 150).image.tobytes() == render(alone, 150).image.tobytes()


def test_a_tiff_cut_anywhere_never_silently_loses_a_page(split):
    content = many_frames("1", compression="group4")
    whole = split(content)
    for end in range(8, len(content), 3):
        with contextlib.suppress(PagefleetError):
            assert split(content[:end]) == whole, end


def test_each_frame_of_an_animation_is_a_page(split):
    pages = split(encode(PAGES[0], "GIF", save_all=True, append_images=[PAGES[1].copy()]))
    assert [difference(PAGES[index], render(page, 150).image) for index, page in enumerate(pages)] == [0, 0]


def half_a_scan(document):
    scan = document.pages[0].Resources.XObject.image
    scan.write(scan.read_raw_bytes()[: int(scan.Length) // 2], filter=pikepdf.Name.DCTDecode)


def test_a_scan_that_decodes_only_in_part_is_marked_as_damaged(split):
    fax = bytearray(encode(PAGES[1].convert("1"), "TIFF", compression="group4"))
    intact = bytes(fax)
    fax[300:340] = b"\x02\x00\x80\x01" * 10
    contents = [edit_pdf(pdf(PAGES[1]), half_a_scan), bytes(fax), pdf(PAGES[1]), intact]
    assert [render(split(content)[0], 150).damaged for content in contents] == [True, True, False, False]


def test_a_page_whose_parts_have_the_wrong_type_fails_with_a_page_error(split):
    def corrupt(document):
        document.pages[0].Resources.XObject = 5

    with pytest.raises(PageError, match="PDF"):
        split(edit_pdf(pdf(PAGES[0]), corrupt))
