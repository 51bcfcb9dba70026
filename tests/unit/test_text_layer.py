import codecs
import io

import pikepdf
import pytest

from devstack.harness.commands import pagefleet, result_in
from devstack.samples.files import CORPUS, full_page, pdf, typed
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


@pytest.mark.parametrize(
    "content",
    [
        typed(TEXT, onto=pdf(full_page())),
        typed(TEXT, before=b"3 Tr "),
        typed(TEXT, before=b"1 g "),
        typed(codecs.encode(TEXT, "rot13")),
        typed("".join(chr(ord(letter) + 3) if letter.isalpha() else letter for letter in TEXT)),
        typed(TEXT, before=VECTOR_SHAPES + b" "),
        typed("Page 3"),
    ],
    ids=["a scan with a stamp", "an old layer", "white", "garbled", "shifted", "lettering as shapes", "too little"],
)
def test_any_other_page_is_left_to_a_model(content):
    assert page_from_text_layer(content, 1) is None


@pytest.mark.parametrize(("kind", "is_trusted"), [("Link", True), ("Stamp", False), ("Image", False)])
def test_however_small_a_picture_or_an_annotation_may_hold_text(kind, is_trusted):
    with pikepdf.open(io.BytesIO(typed(TEXT))) as pdf, io.BytesIO() as file:
        if kind == "Image":
            pdf.pages[0].contents_add(b" q 9 0 0 9 9 9 cm BI /W 1 /H 1 /CS /G /BPC 8 ID a EI Q")
        else:
            pdf.pages[0].Annots = [pikepdf.Dictionary(Subtype=pikepdf.Name(f"/{kind}"), Rect=[9, 9, 20, 20])]
        pdf.save(file)
        assert (page_from_text_layer(file.getvalue(), 1) is not None) == is_trusted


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
    assert (page_from_text_layer((CORPUS / f"{name}.pdf").read_bytes(), 1) is not None) == is_trusted
