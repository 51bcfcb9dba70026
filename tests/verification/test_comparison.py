"""The comparison alone. The second reader's lines are made up, so that each case says exactly what was printed."""

import re
from types import SimpleNamespace

import pytest

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.verify.comparison import Comparison
from tests.support.results import block
from tests.verification.conftest import LINES, TRUE

PAGE, LETTER = SimpleNamespace(width=1200, height=2000), 14
BODY = (90, 490, 1100, 790)


def line(text, top, left=100, score=0.99, height=30):
    def quad(start, end):
        x0, x1 = left + LETTER * start, left + LETTER * end
        return [(x0, top), (x1, top), (x1, top + height), (x0, top + height)]

    words = [quad(*word.span()) for word in re.finditer(r"\S+", text)]
    return FoundLine(text, [score] * len(text), quad(0, len(text)), words)


def paragraph(lines=LINES, top=500, **more):
    return [line(text, top + 40 * row, **more) for row, text in enumerate(lines)]


def found(lines, *blocks):
    return [(one.code, one.model_text, one.page_text) for one in Comparison(lines, blocks, PAGE).findings]


@pytest.fixture(params=[BODY, None], ids=["with boxes", "by text alone"])
def body(request):
    return lambda text: block(f"<p>{text}</p>", bbox=request.param)


@pytest.mark.parametrize(
    ("true", "written", "finding"),
    [
        (LINES[3] + " ", "", ("text_missing", "", LINES[3].rstrip("."))),
        (LINES[6], "", ("text_missing", "", LINES[6].rstrip("."))),
        ("was not given", "was given", ("text_missing", "", "not")),
        ("filed. ", "filed. Costs are reserved. ", ("text_not_on_page", "Costs are reserved", "")),
        (
            "filed. ",
            "filed. Costs of ω kind are always reserved. ",
            ("text_not_on_page", "Costs of ω kind are always reserved", ""),
        ),
        ("4,250", "4,256", ("number_differs", "4,256", "4,250")),
        ("4,250", "42,500", ("number_differs", "42,500", "4,250")),
        ("succeeds", "fails", ("word_differs", "fails", "succeeds")),
    ],
)
def test_a_quiet_mistake_is_found_with_both_readings(body, true, written, finding):
    assert found(paragraph(), body(TRUE.replace(true, written))) == [finding]


def test_swapped_lines_are_found(body):
    swapped = " ".join([*LINES[:2], LINES[3], LINES[2], *LINES[4:]])
    assert [code for code, *_ in found(paragraph(), body(swapped))] == ["text_out_of_order"]


def test_a_lost_decimal_point_is_found(body):
    assert found([line("The fee is 12.50 for each copy", 500)], body("The fee is 1250 for each copy")) == [
        ("number_differs", "1250", "12.50")
    ]


@pytest.mark.parametrize(
    ("printed", "written"),
    [
        (["the judge gave a writ-", "ten opinion on it"], "the judge gave a written opinion on it"),
        (['he said "no" and it\'s over'], "he said “no” and it’s over"),
        (["the final offer was filed"], "the ﬁnal oﬀer was ﬁled"),
        (["la societa e la citta di Roma"], "la società è la città di Roma"),
        (["J U D G M E N T of the court"], "JUDGMENT of the court"),
        (["a sum of 1 250 000 was paid"], "a sum of 1,250,000 was paid"),
        (["the modem law of contract"], "the <b>modern</b> law of <i>contract</i>"),
        (["as was held before. It follows that"], "as was held before.<sup>12</sup> It follows that"),
        (["a bolt of ¼ inch or more"], "a bolt of 1/4 inch or more"),
        (["where the sum Ea: is finite"], r"where the sum <math>\sum a_i</math> is finite"),
    ],
)
def test_a_difference_of_form_is_no_disagreement(body, printed, written):
    assert found(paragraph(printed), body(written)) == []


def test_a_doubtful_line_is_not_judged_and_lowers_the_coverage(body):
    lines = paragraph()
    lines[2] = line("tirne Hcr lamdlcrd clairns anears cf 9,999 pcumds amd", 580, score=0.7)
    comparison = Comparison(lines, [body(TRUE)], PAGE)
    assert comparison.findings == []
    assert 0.8 < comparison.coverage < 0.92
    assert Comparison(paragraph(), [body(TRUE)], PAGE).coverage == 1


def test_on_a_page_of_handwriting_even_a_confident_line_is_not_judged(body):
    lines = paragraph(score=0.97)
    for one in lines[1:]:
        one.scores[::8] = [0.7] * len(one.scores[::8])
    assert found(lines, body(TRUE.replace("tenant", "owner"))) == []


@pytest.mark.parametrize(
    "margin",
    [
        [line("12", 100), line("SMITH v. JONES", 100, left=400)],
        [line("— 18 —", 100, left=400), line("Weekly Law Reports", 160)],
        [line("Downloaded from the court's archive", 1900, height=20)],
    ],
)
def test_a_header_or_footer_may_be_left_out(body, margin):
    assert found(paragraph() + margin, body(TRUE)) == []


@pytest.mark.parametrize(
    "text", ["1 See the order of 3 May, which was never served.", "It is so ordered by the court."]
)
def test_a_footnote_or_a_last_sentence_may_not(body, text):
    assert [code for code, *_ in found([*paragraph(), line(text, 1760)], body(TRUE))] == ["text_missing"]


def test_a_pictures_labels_and_description_do_not_count_but_a_paragraph_taken_for_a_picture_does():
    picture = block("", "Picture", (90, 990, 1100, 1400), description="A chart of rents in each year.")
    text = block(f"<p>{TRUE}</p>", bbox=BODY)
    assert found(paragraph() + paragraph(["Average rent", "2019 2020 2021"], 1000), text, picture) == []
    hidden = paragraph([one[::-1] for one in LINES], 1000)
    assert [code for code, *_ in found(paragraph() + hidden, text, picture)] == ["text_missing"]


ROWS = [("Item", "Count", "Price"), ("Chairs", "12", "340"), ("Desks", "7", "915"), ("Lamps", "25", "68")]


def table(rows, bbox):
    cells = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return block(f"<table>{cells}</table>", "Table", bbox)


@pytest.mark.parametrize("bbox", [BODY, None])
@pytest.mark.parametrize(
    ("rows", "codes"),
    [
        (ROWS, set()),
        (ROWS[:2] + ROWS[3:], {"text_missing"}),
        ([*ROWS[:3], ("Lamps", "", "68")], {"number_differs"}),
        ([ROWS[0], ("Chairs", "12", "915"), ("Desks", "7", "340"), ROWS[3]], {"number_differs"}),
        ([*ROWS[:2], ("Desks", "915", "7"), ROWS[3]], {"text_out_of_order"}),
    ],
    ids=["true", "dropped row", "dropped cell", "cells of two rows", "cells of two columns"],
)
def test_a_table_is_compared_cell_by_cell(rows, codes, bbox):
    cells = [line(text, 500 + 50 * y, 100 + 300 * x) for y, row in enumerate(ROWS) for x, text in enumerate(row)]
    assert {code for code, *_ in found(cells, table(rows, bbox))} == codes


def test_the_order_of_two_columns_does_not_matter():
    left, right = [" ".join(one.split()[:5]) for one in LINES], [" ".join(one.split()[5:]) for one in LINES]
    blocks = [block(f"<p>{' '.join(column)}</p>", bbox=None) for column in (right, left)]
    assert found(paragraph(left) + paragraph(right, left=700), *blocks) == []
