import codecs
import io

import pikepdf
import pytest

from devstack.harness.commands import pagefleet, result_in
from devstack.samples.files import CORPUS, full_page, pdf, typed
from devstack.samples.typeset import AROUND_THE_SECRET, PROSE, SECRET, hiding_places, typeset
from pagefleet import PageResult
from pagefleet.documents.text_layer import page_from_text_layer

TEXT = (
    "The appellant gave notice within the period that the statute allows, and the respondent received it in good time. "
    "Nothing in the record suggests that either party was misled about the claim."
)
VECTOR_SHAPES = b"".join(b" %d %d 5 8 re f" % (70 + 8 * x, 300 + 14 * y) for x in range(50) for y in range(4))


def test_a_born_digital_page_is_taken_as_it_is_and_says_so(tmp_path):
    (tmp_path / "a.pdf").write_bytes(typed(TEXT))
    assert pagefleet("ocr", "a.pdf", "--text-layer", "auto", cwd=tmp_path).returncode == 0
    (page,) = result_in(tmp_path / "results/a.pdf")["pages"]
    assert (page["text"], page["model"], page["diagnostics"]) == (TEXT, "text_layer", {"text_layer": True})
    assert page["blocks"][0]["bbox"][0] == pytest.approx(70 / 72 * 200, abs=3)
    assert pagefleet("report", "results", cwd=tmp_path).returncode == 0
    assert '"a.pdf","complete",1,0' in (tmp_path / "report/files.csv").read_text()


def test_a_page_that_is_passed_over_says_why(tmp_path):
    (tmp_path / "a.pdf").write_bytes(typed("Page three"))
    pagefleet("ocr", "a.pdf", "--text-layer", "auto", cwd=tmp_path)
    (page,) = result_in(tmp_path / "results/a.pdf")["pages"]
    assert (page["model"], page["diagnostics"]["text_layer_passed_over"]) == ("paddle", "too_little_text")


FEE = "BT /C 10 Tf 70 500 Td (The fee is 48,000 pounds) Tj ET"
PASSED_OVER = {
    "a scan": (pdf(full_page()), "no_text"),
    "a scan with a stamp": (typed(TEXT, onto=pdf(full_page())), "picture"),
    "an old layer": (typed(TEXT, before=b"3 Tr "), "invisible_text"),
    "white": (typed(TEXT, before=b"1 g "), "too_little_text"),
    "garbled": (typed(codecs.encode(TEXT, "rot13")), "garbled_text"),
    "shifted": (typed("".join(chr(ord(one) + 3) if one.isalpha() else one for one in TEXT)), "garbled_text"),
    "lettering as shapes": (typed(TEXT, before=VECTOR_SHAPES + b" "), "ink_outside_text"),
    "slanted": (typeset("BT /H 11 Tf 0.7 0.7 -0.7 0.7 70 300 Tm (Draft) Tj ET"), "rotated_text"),
    "too small to read": (typeset("BT /H 2 Tf 70 500 Td (Approve this claim) Tj ET"), "tiny_text"),
    "half a figure": (typeset(f"{FEE} 1 g 136 496 12 14 re f"), "partly_hidden_text"),
    "typed over": (typeset(f"{FEE} BT 136 500 Td (XXXXXX) Tj ET"), "overprinted_text"),
    "crossed out": (typeset(f"{FEE} 0.7 w 136 497 m 172 509 l S"), "overprinted_text"),
}


@pytest.mark.parametrize("name", PASSED_OVER)
def test_any_other_page_is_left_to_a_model(name):
    content, why = PASSED_OVER[name]
    assert page_from_text_layer(content, 1) == why


HIDING_PLACES = hiding_places()
LEFT_TO_OCR = {
    "under an image": "picture",
    "under an annotation": "annotation",
    "invisible": "invisible_text",
    "squeezed": "partly_hidden_text",
    "only a clip": "invisible_text",
    "under a box that is too low": "partly_hidden_text",
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_word_that_nobody_can_see_is_left_out(place):
    page = page_from_text_layer(HIDING_PLACES[place], 1)
    if place in LEFT_TO_OCR:
        assert page == LEFT_TO_OCR[place]
    else:
        assert page.text.split() == f"{PROSE} {AROUND_THE_SECRET}".split()
        assert "hidden_words" in page.diagnostics or place.startswith("of no")
        assert SECRET not in page.model_dump_json()


def after_the_prose(content):
    return page_from_text_layer(typeset(content), 1).text.removeprefix(PROSE).strip()


def test_a_correction_over_a_patch_takes_the_place_of_the_hidden_figure():
    patched = f"{FEE} 1 g 135 496 38 14 re f 0 g BT /H 10 Tf 136 500 Td (12,500) Tj ET"
    assert after_the_prose(patched) == "The fee is 12,500 pounds"


def test_white_text_on_a_dark_band_is_read():
    assert after_the_prose("0 0 0.5 rg 69 497 50 12 re f 1 g BT /H 11 Tf 70 500 Td (Summary) Tj ET") == "Summary"


@pytest.mark.parametrize("font", ["/H", "/T", "/C"])
@pytest.mark.parametrize(
    ("before", "mark", "rise", "after", "text"),
    [
        ("It took 340", "2", 4, " ships", "It took 340² ships"),
        ("About 10", "-6", 4.5, " grams", "About 10⁻⁶ grams"),
        ("On the 2", "nd", 4, " of May", "On the 2nd of May"),
        ("Pure H", "2", -2, "O only", "Pure H₂O only"),
        ("", "7", 4, "12 ships sank", "⁷12 ships sank"),
        ("So 2", "N", 4, " ways", "So 2^(N) ways"),
    ],
)
def test_a_raised_or_lowered_mark_does_not_join_a_figure(font, before, mark, rise, after, text):
    marked = f"{font} 7 Tf {rise} Ts ({mark}) Tj {font} 11 Tf 0 Ts"
    assert after_the_prose(f"BT {font} 11 Tf 70 500 Td ({before}) Tj {marked} ({after}) Tj ET") == text


@pytest.mark.parametrize(
    ("shown", "text"),
    [
        (
            "[(un caf) -55 (´) 388 (e) -250 (tr) -55 (`) 388 (es) -250 (`) 388 (a) -250 (part)] TJ",
            "un café très à part",
        ),
        ("[(rec) 388 (¸) -55 (u f) -83 (¨) 416 (ur)] TJ", "reçu für"),
        ("(l') Tj [-139] TJ 2.5 Ts (´) Tj 0 Ts [472 (Etat)] TJ", "l'État"),
        ("(type `ls` or 2^8) Tj", "type `ls` or 2^8"),
    ],
)
def test_an_accent_over_a_letter_joins_it(shown, text):
    assert after_the_prose(f"BT /T 11 Tf 70 500 Td {shown} ET") == text


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("112 502.3 60 0.6 re f", "Within ~~thirty-one~~ ten days"),
        ("1 0 0 RG 1.2 w 70 503 m 172 503 l S", "~~Within thirty-one~~ ten days"),
        ("112 502.3 42 0.5 re f", "Within ~~thirty-~~one ten days"),
        ("112 498.5 60 0.6 re f", "Within thirty-one ten days"),
        ("/Clear gs 112 502.3 60 0.6 re f", "Within thirty-one ten days"),
    ],
    ids=["a bar", "a red line", "part of a word", "an underline", "an invisible bar"],
)
def test_words_that_are_ruled_through_are_marked(rule, text):
    page = page_from_text_layer(typeset(f"BT /C 10 Tf 70 500 Td (Within thirty-one ten days) Tj ET {rule}"), 1)
    assert page.blocks[-1].text == text
    assert page.blocks[-1].html.replace("<del>", "~~").replace("</del>", "~~").count(text) == 1
    assert "~~" not in page.blocks[-1].html


ROWS = [
    ("Old deeds", "1,200", "3,400", "5,600"),
    ("New wills", "7,800", "9,100", "2,300"),
    ("Rulings", "4,500", "6,700", "8,900"),
]


@pytest.mark.parametrize(
    ("pitch", "rules"), [(32, ""), (29, "147 460 m 147 510 l 176 460 m 176 510 l S")], ids=["gaps", "rules"]
)
def test_columns_that_stand_close_stay_apart(pitch, rules):
    cells = (
        f"BT /H 10 Tf {120 + pitch * (column - 1) if column else 70} {500 - 14 * row} Td ({cell}) Tj ET"
        for row, values in enumerate(ROWS)
        for column, cell in enumerate(values)
    )
    assert after_the_prose(f"{' '.join(cells)} 0.3 w {rules}") == "\n".join(map("\t".join, ROWS))


@pytest.mark.parametrize(("kind", "is_trusted"), [("Link", True), ("Stamp", False), ("Image", False)])
def test_however_small_a_picture_or_an_annotation_may_hold_text(kind, is_trusted):
    with pikepdf.open(io.BytesIO(typed(TEXT))) as pdf, io.BytesIO() as file:
        if kind == "Image":
            pdf.pages[0].contents_add(b" q 9 0 0 9 9 9 cm BI /W 1 /H 1 /CS /G /BPC 8 ID a EI Q")
        else:
            pdf.pages[0].Annots = [pikepdf.Dictionary(Subtype=pikepdf.Name(f"/{kind}"), Rect=[9, 9, 20, 20])]
        pdf.save(file)
        assert isinstance(page_from_text_layer(file.getvalue(), 1), PageResult) == is_trusted


@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus")
@pytest.mark.parametrize(
    ("name", "is_trusted"),
    [
        ("bench/pdfs/test-graphical-text", False),
        ("bench/pdfs/mathfuncs_colswitch", True),
        ("formats/garbage_text_layer", False),
        ("formats/existing_ocr_layer", False),
    ],
)
def test_real_files(name, is_trusted):
    assert isinstance(page_from_text_layer((CORPUS / f"{name}.pdf").read_bytes(), 1), PageResult) == is_trusted
