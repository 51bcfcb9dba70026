"""Two independent PDF libraries must find each phrase where it is printed, on pages that look as they did."""

import io
import re
import shutil
import subprocess
from contextlib import closing

import pikepdf
import pypdfium2 as pdfium
import pytest
from fontTools.ttLib import TTFont
from pikepdf import Dictionary, Name
from PIL import Image, ImageDraw, ImageFont

from devstack.samples.files import difference, edit_pdf, encode, encrypted, pdf, text_page
from pagefleet import TextLine
from pagefleet.documents.render import render
from pagefleet.ocr.engines.base import Reading
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.verdict import judge
from tests.support import blank_font
from tests.support.results import block, exported, page_of, result_of

LINES = [
    "The court has heard both of the parties and",
    "finds that the appeal is well founded in law.",
    "Costs follow.",
]
PAGE = text_page(*LINES)


def by_pdfium(content, phrase):
    """The page's text, and the middle of the phrase as shares of the page as it is shown."""
    with closing(pdfium.PdfDocument(content)) as document:
        page = document[0]
        text = page.get_textpage()
        if not (found := text.search(phrase).get_next()):
            return text.get_text_range(), None
        boxes = [text.get_charbox(index) for index in (found[0], found[0] + found[1] - 1)]
        middle = (sum(box[side] + box[side + 2] for box in boxes) / 4 for side in (0, 1))
        position = pdfium.PdfPosConv(page, (0, 0, 1000, 1000, 0)).to_bitmap(*middle)
        return text.get_text_range(), (position[0] / 1000, position[1] / 1000)


def by_pdftotext(content, phrase):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")

    def run(*flags):
        return subprocess.run(["pdftotext", *flags, "-", "-"], input=content, capture_output=True, check=True).stdout

    with closing(pdfium.PdfDocument(content)) as document:
        size = document[0].get_size()
    found = re.findall(r'xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)<', run("-bbox", "-cropbox").decode())
    boxes = [[*map(float, box)] for *box, word in found if word in (phrase.split()[0], phrase.split()[-1])]
    middle = boxes and [
        (min(edges) + max(edges)) / 2 / size[side]
        for side in (0, 1)
        if (edges := [edge for box in boxes for edge in box[side::2]])
    ]
    return re.sub("[\u202a-\u202c]", "", run().decode()), middle or None


READERS = pytest.mark.parametrize("reader", [by_pdfium, by_pdftotext])


def searchable(source, page=None, password=None):
    document = result_of(page or judge(1, "paddle", read_page(source)), formats=["pdf"])
    files = exported(document, source, password)
    assert document.export_errors == {}
    return files["document.pdf"]


def middle_of(phrase, present):
    """Where the phrase is shown when the page is presented in that way."""
    marked, font = Image.new("L", PAGE.size, 255), ImageFont.load_default(28)
    left = 80 + font.getlength(LINES[1].partition(phrase)[0])
    ImageDraw.Draw(marked).rectangle((left, 126, left + font.getlength(phrase), 152), 0)
    shown = render(present(marked), 100).image.convert("L")
    x0, y0, x1, y1 = shown.point(lambda shade: 255 * (shade < 100)).getbbox()
    return (x0 + x1) / 2 / shown.width, (y0 + y1) / 2 / shown.height


def with_page(**entries):
    def change(document):
        for key, value in entries.items():
            document.pages[0][f"/{key}"] = value

    return lambda image: edit_pdf(pdf(image), change)


def with_exif(image):
    exif = Image.Exif()
    exif[274] = 6
    return encode(image.rotate(90, expand=True), "JPEG", exif=exif, quality=95)


def unbalanced(image):
    return edit_pdf(
        pdf(image), lambda document: document.pages[0].contents_add(b" Q 2 0 0 2 9 9 cm q q 3 0 0 3 0 0 cm")
    )


PRESENTATIONS = {
    "plain": pdf,
    "rotated": lambda image: with_page(Rotate=90)(image.rotate(90, expand=True)),
    "rotated wrongly and cropped": with_page(Rotate=270, CropBox=[20, 100, 370, 280]),
    "upside down": lambda image: pdf(image.rotate(180)),
    "skewed": lambda image: pdf(image.rotate(3, Image.Resampling.BICUBIC, fillcolor=255)),
    "unbalanced": unbalanced,
    "png": encode,
    "jpeg with exif": with_exif,
    "fax": lambda image: encode(
        image.resize((1600, 600)).convert("1", dither=Image.Dither.NONE), "TIFF", compression="group4", dpi=(200, 100)
    ),
}


@pytest.fixture(scope="module", params=PRESENTATIONS)
def presented(request):
    present = PRESENTATIONS[request.param]
    return present, searchable(present(PAGE))


@READERS
def test_a_phrase_is_found_where_it_is_printed(presented, reader):
    present, content = presented
    text, position = reader(content, "appeal is well")
    assert "appeal is well" in " ".join(text.split())
    assert position == pytest.approx(middle_of("appeal is well", present), abs=0.02)


def test_the_page_looks_as_it_did(presented):
    present, content = presented
    before, after = (render(one, 200).image for one in (present(PAGE), content))
    assert difference(before, after) <= (0 if present(PAGE).startswith(b"%PDF") else difference(PAGE, text_page()) / 2)


@READERS
def test_a_block_with_only_a_box_gets_its_lines_from_the_ink(reader):
    source = encode(PAGE)
    reading = Reading(read_page(source).rendered, [block(f"<p>{' '.join(LINES)}</p>", bbox=(70, 55, 720, 220))])
    page = judge(1, "surya", reading)
    assert [line.text for line in page.blocks[0].lines] == LINES
    assert reader(searchable(source, page), "appeal is well")[1] == pytest.approx(
        middle_of("appeal is well", encode), abs=0.02
    )


@READERS
@pytest.mark.parametrize("phrase", ["Верховный суд", "最高法院𠮷", "उच्चतम न्यायालय", "المحكمة العليا", "בית המשפט"])
def test_any_script_can_be_found(reader, phrase):
    boxes = [(100 + 150 * index, 100, 240 + 150 * index, 130) for index in range(len(phrase.split()))]
    words = boxes[::-1] if "\u0590" < phrase[0] < "\u0700" else boxes
    line = TextLine(text=phrase, bbox=(100, 100, 390, 130), words=words)
    text, _ = reader(searchable(pdf(PAGE), page_of(block(phrase, lines=[line]))), phrase)
    assert phrase in " ".join(text.split())


def with_text(content, *, before=False, in_a_form=False):
    def change(document):
        page = document.pages[0]
        page.Resources.Font = Dictionary(F=Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica))
        if in_a_form:
            page.Resources.XObject.Old = document.make_stream(content, Subtype=Name.Form, BBox=[0, 0, 400, 400])
        page.contents_add(b" /Old Do " if in_a_form else content, prepend=before)

    return edit_pdf(pdf(PAGE), change)


OLD = b" BT /F 9 Tf 20 20 Td (Garbled) Tj ET "
READ = page_of(block("<p>Fresh words</p>"))


@READERS
@pytest.mark.parametrize(
    "source",
    [
        with_text(b" 3 Tr" + OLD),
        with_text(b" 3 Tr" + OLD, in_a_form=True),
        with_text(OLD, before=True),
        with_text(b"0 0 999 999 re W n" + OLD, before=True),
    ],
    ids=["invisible", "in a form", "under the scan", "under a clipped scan"],
)
def test_an_old_layer_is_replaced(reader, source):
    assert "Garbled" in reader(source, "Garbled")[0]
    assert reader(searchable(searchable(source, READ), READ), "Fresh")[0].split() == ["Fresh", "words"]


def born_digital(word):
    def change(document):
        document.pages[0].Contents = document.make_stream(b"BT /F 20 Tf 50 210 Td (%s) Tj ET" % word)

    return edit_pdf(with_text(b""), change)


def test_visible_text_is_kept_and_not_doubled():
    page = page_of(block("<p>Typed</p>", bbox=(100, 120, 230, 170)), block("<p>Fresh</p>", bbox=(100, 300, 300, 330)))
    assert sorted(by_pdfium(searchable(born_digital(b"Typed"), page), "Fresh")[0].split()) == ["Fresh", "Typed"]


def test_garbled_visible_text_does_not_get_between_the_words():
    assert by_pdftotext(searchable(born_digital(b"Xq7 zW"), READ), "Fresh")[0].split() == ["Fresh", "words"]


def test_a_reading_that_was_cut_off_leaves_the_old_layer():
    cut = page_of(block("<p>Fre</p>"), status="truncated")
    assert by_pdfium(searchable(with_text(b" 3 Tr" + OLD), cut), "Garbled")[0].split() == ["Garbled"]


def test_text_with_no_box_can_be_found_and_the_result_says_so():
    document = result_of(page_of(block("<p>Nowhere in particular</p>", bbox=None)), formats=["pdf"])
    assert "Nowhere in particular" in by_pdfium(exported(document, pdf(PAGE))["document.pdf"], "Nowhere")[0]
    assert document.export_notes["pdf"].code == "text_not_placed"


def test_every_page_and_every_byte_of_its_scan_is_kept():
    source = pdf(PAGE, text_page("Second"))
    with (
        pikepdf.open(io.BytesIO(source)) as old,
        pikepdf.open(io.BytesIO(searchable(encrypted(source), READ, "secret"))) as new,
    ):
        scans = [[page.Resources.XObject.image.read_raw_bytes() for page in one.pages] for one in (old, new)]
        assert (scans[0], new.check_pdf_syntax()) == (scans[1], [])


def test_an_export_that_fails_is_reported_and_the_others_are_written():
    document = result_of(READ, formats=["pdf", "txt", "html"])
    files = exported(document, encrypted(pdf(PAGE)))
    assert list(files) == document.files == ["document.txt", "document.html", "document.json"]
    assert (document.export_errors["pdf"].code, document.export_notes["html"].code) == ("password_required",) * 2


def test_the_font_is_the_one_that_its_source_makes():
    ours, made = TTFont(blank_font.PATH), TTFont(io.BytesIO(blank_font.blank_font()))
    assert all(ours.getTableData(table) == made.getTableData(table) for table in ("glyf", "hmtx", "maxp"))
