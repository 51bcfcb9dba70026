"""The searchable PDF starts from the source file. It must not bring back hidden text, nor lose good text."""

import io

import pikepdf
import pytest
from PIL import ImageChops

from devstack.samples.files import edit_pdf
from devstack.samples.typeset import AROUND_THE_SECRET, PROSE, SECRET, hiding_places, typeset
from pagefleet.documents.glyphs import only_page
from pagefleet.documents.render import render
from pagefleet.exports.searchable.plain_pages import is_plain
from pagefleet.schemas.formats import FILE_NAMES
from tests.exports.test_searchable import by_pdfium, by_pdftotext, with_text
from tests.support.results import block, exported, page_of, result_of

HIDING_PLACES = hiding_places()
READ = page_of(block(f"<p>{PROSE}</p>", bbox=(60, 85, 520, 140)), width=612, height=792)
ANOTHER_PAGE = page_of(status="blank", number=2)


def searchable(source, page):
    document = result_of(page, formats=["pdf"])
    content = exported(document, source)["document.pdf"]
    return content, [note.code for note in document.export_notes.values()]


def everything_in(content):
    with pikepdf.open(io.BytesIO(content)) as pdf:
        streams = (one for one in pdf.objects if isinstance(one, pikepdf.Stream))
        return b"".join(stream.read_bytes() for stream in streams)


def changed_pixels(one, other):
    return sum(ImageChops.difference(*(render(pdf, 100).image.convert("L") for pdf in (one, other))).histogram()[64:])


@pytest.mark.parametrize("page", [READ, ANOTHER_PAGE], ids=["read", "unread"])
@pytest.mark.parametrize("place", HIDING_PLACES)
def test_hidden_text_is_taken_out_of_the_file_and_the_rest_stays_as_it_was(place, page):
    source = edit_pdf(HIDING_PLACES[place], lambda pdf: pdf.add_blank_page())
    assert SECRET.encode() in everything_in(source)
    content, notes = searchable(source, page)
    assert (SECRET.encode() in everything_in(content), notes) == (False, [])
    assert by_pdfium(content, SECRET)[0].split() == f"{PROSE} {AROUND_THE_SECRET}".split()
    assert changed_pixels(source, content) <= (
        30 if place in ("tiny", "squeezed", "under a box that is too low") else 0
    )


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_hidden_text_is_found_on_a_rotated_and_cropped_page(rotation):
    def change(pdf):
        pdf.pages[0].Rotate, pdf.pages[0].CropBox = rotation, [40, 300, 560, 750]

    source = edit_pdf(HIDING_PLACES["under a black box"], change)
    content, _ = searchable(source, page_of(status="blank"))
    assert sorted(by_pdftotext(content, SECRET)[0].split()) == sorted(f"{PROSE} {AROUND_THE_SECRET}".split())
    assert changed_pixels(source, content) == 0


def test_text_that_is_squeezed_to_a_hairline_goes():
    content, notes = searchable(typeset(f"BT /H 10 Tf 1 Tz 150 500 Td ({SECRET}) Tj ET"), READ)
    assert (SECRET.encode() in everything_in(content), notes) == (False, [])


def test_a_figure_over_a_patch_stays_and_the_one_beneath_goes():
    source = typeset("BT /T 12 Tf 70 500 Td (48,000) Tj ET 1 g 69 495 40 16 re f 0 g BT 70 500 Td (48,500) Tj ET")
    content, _ = searchable(source, READ)
    assert by_pdftotext(content, "48,500")[0].split() == [*PROSE.split(), "48,500"]
    assert changed_pixels(source, content) == 0


@pytest.mark.parametrize(
    "content",
    [
        "60 490 200 30 re f 1 g BT /H 12 Tf 70 500 Td (Shown) Tj ET",
        "0.9 g BT /H 60 Tf 70 640 Td (Shown) Tj ET",
        "q BT 7 Tr /H 30 Tf 70 500 Td (Shown) Tj ET 1 0 0 rg 0 0 612 792 re f Q",
        "BT /H 12 Tf 70 500 Td (Shown) Tj ET 70 503 38 0.8 re f",
    ],
    ids=["white on black", "a watermark", "filled through a clip", "struck out"],
)
def test_text_that_can_be_seen_stays(content):
    result, notes = searchable(source := typeset(content), READ)
    assert (b"(Shown)" in everything_in(result), changed_pixels(source, result), notes) == (True, 0, [])


def test_a_form_keeps_its_text_on_the_pages_that_show_it():
    def add_uncovered_page(pdf):
        page = pdf.add_blank_page()
        page.Resources, page.Contents = pdf.pages[0].Resources, pdf.make_stream(b"/Body Do")

    content, _ = searchable(edit_pdf(HIDING_PLACES["in a form"], add_uncovered_page), READ)
    assert [SECRET in text for text in by_pdftotext(content, SECRET)[0].split("\f")[:2]] == [False, True]


def test_a_page_that_cannot_be_checked_is_named():
    source = typeset(f"1 g BT /H 9 Tf 70 500 Td [({SECRET}) /NotANumber] TJ ET")
    assert searchable(source, READ)[1] == ["hidden_text_kept"]


def test_a_page_of_plain_text_needs_no_rendering():
    with only_page(typeset("70 400 300 1 re f")) as page:
        assert is_plain(page)


# The scan's first line, to within a point.
OLD_LAYER = b" q BT 3 Tr /F 13.4 Tf 38.4 246 Td (The court has heard both of the parties and) Tj ET Q "


@pytest.mark.parametrize(
    ("reading", "is_kept"),
    [
        (". , .", True),
        ("Суд заслушал обе стороны и считает жалобу обоснованной", True),
        ("The court has heard both of the parties and more", False),
    ],
    ids=["next to nothing", "another script", "as much text"],
)
def test_an_old_ocr_layer_survives_a_flagged_reading_that_has_less(reading, is_kept):
    content, notes = searchable(with_text(OLD_LAYER), page_of(block(f"<p>{reading}</p>"), status="suspect"))
    expected = "The court has heard both of the parties and" if is_kept else reading
    assert (by_pdfium(content, "court")[0].split(), notes) == (expected.split(), ["old_layer_kept"] * is_kept)


@pytest.mark.parametrize("shade", [b"0", b"1"])
def test_an_old_layer_that_is_kept_loses_the_words_that_were_covered_since(shade):
    source = with_text(OLD_LAYER + shade + b" g 63 240 33 20 re f")
    content, _ = searchable(source, page_of(block("<p>.</p>"), status="suspect"))
    assert by_pdfium(content, "court")[0].split() == ["The", "has", "heard", "both", "of", "the", "parties", "and"]


@pytest.mark.parametrize("stand_in", ["pdf", "pdfa"])
@pytest.mark.parametrize("reading", ["The", None])
@pytest.mark.parametrize("is_same_result", [True, False])
def test_a_results_own_earlier_layer_is_never_kept(stand_in, reading, is_same_result):
    earlier = result_of(
        page_of(block("<p>The withdrawn correction</p>", bbox=(100, 110, 500, 170))), formats=[stand_in]
    )
    earlier.sha256 = "a" * 64
    source = exported(earlier, with_text(b""))[FILE_NAMES[stand_in]]
    page = page_of(block(f"<p>{reading}</p>"), status="truncated") if reading else page_of(status="failed")
    later = result_of(page, page_of(number=2, status="failed"), formats=["pdf"])
    later.sha256, later.error = "a" * 64 if is_same_result else "b" * 64, None
    text = by_pdfium(exported(later, source)["document.pdf"], "The")[0]
    assert ("withdrawn" in text) != is_same_result
