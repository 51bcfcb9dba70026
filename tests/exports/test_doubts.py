"""Where the viewer puts a page's cells and doubts. A pick replaces exactly the span that is found here."""

import json
import re

import pytest

from devstack.samples.doubtful import Sheet, disputed, misread, page_of
from pagefleet import Reason
from pagefleet.exports.review.page import page_section
from pagefleet.schemas.reasons import Disagreement
from tests.support.results import block, result_of


def viewed(blocks, *reasons):
    html = "".join(
        page_section(page_of(1, "suspect", 0.1, blocks, *reasons), result_of().settings, None, editable=True)
    )
    return json.loads(re.search(r"<script[^>]*>(.*)</script>", html)[1]) | {"html": html}


def marked(data):
    """For each doubt, its units' texts with its spans in brackets. Offsets are in UTF-16, as in a browser."""

    def bracketed(index, start, end):
        text = data["units"][index]["text"].encode("utf-16-le")
        return "{}[{}]{}".format(
            *(part.decode("utf-16-le") for part in (text[: 2 * start], text[2 * start : 2 * end], text[2 * end :]))
        )

    return [[bracketed(*span) for span in doubt["spans"]] for doubt in data["doubts"]]


@pytest.mark.parametrize(("word", "expected"), [(1, "Pay [250] of 4,250 or 250"), (5, "Pay 250 of 4,250 or [250]")])
def test_of_equal_words_the_one_at_the_place_is_marked(word, expected):
    text = Sheet().paragraph(100, 100, "Pay 250 of 4,250 or 250")
    assert marked(viewed([text], disputed("number_differs", misread(text, 0, word, "250")))) == [[expected]]


@pytest.mark.parametrize(
    ("text", "reading", "expected"),
    [
        ("4,250 and 2500 and 250.5 and 250.", "250", "4,250 and 2500 and 250.5 and [250]."),
        ("another other", "other", "another [other]"),
        ("𠮷𠮷 then word", "word", "𠮷𠮷 then [word]"),
        ("東京都の人口", "都の", "東京[都の]人口"),
        ("one<br>two (a+b)", "one two (a+b)", "[one\ntwo (a+b)]"),
    ],
)
def test_a_reading_is_found_whole_even_without_boxes(text, reading, expected):
    one = Disagreement(place=(0, 0, 9, 9), model_text=reading, second_text="x")
    assert marked(viewed([block(text, bbox=None)], disputed("word_differs", one))) == [[expected]]


@pytest.mark.parametrize(
    ("line", "word", "expected"),
    [
        (0, 0, "[]two three four five"),
        (0, 1, "one[] three four five"),
        (1, 0, "one two three[] five"),
        (1, 1, "one two three four[]"),
    ],
)
def test_missing_text_belongs_after_the_word_printed_before_it(line, word, expected):
    text = Sheet().paragraph(100, 100, "one two three", "four five")
    assert marked(viewed([text], disputed("text_missing", misread(text, line, word, "")))) == [[expected]]


def test_a_reading_that_cannot_simply_be_swapped_is_not_offered():
    sheet = Sheet()
    blocks = [sheet.paragraph(100, 100, "first part"), sheet.paragraph(100, 140, "second part")]
    both = Disagreement(place=(90, 90, 400, 200), model_text="part second", second_text="x")
    long = Disagreement(place=blocks[0].bbox, model_text="first", second_text="x" * 2000)
    moved = Disagreement(place=blocks[1].bbox, model_text="second", second_text="second")
    data = viewed(blocks, disputed("word_differs", both, long), disputed("text_out_of_order", moved))
    assert [doubt["canPick"] for doubt in data["doubts"]] == [False] * 3


def test_a_passage_that_two_reasons_report_is_one_doubt():
    text = Sheet().paragraph(100, 100, "some words")
    one = misread(text, 0, 1, "birds")
    assert len(viewed([text], disputed("text_missing", one), disputed("text_not_on_page", one))["doubts"]) == 1


def test_a_place_marks_the_words_under_it_also_after_a_hyphen_and_a_wide_place_marks_the_block():
    text = Sheet().paragraph(100, 100, "a hyphen-", "ated word here", *["and five more words too"] * 6)
    text.text = text.text.replace("- ", "")
    text.html = text.text
    blot = Reason(code="smudged", message="", places=[text.lines[1].words[1], text.bbox])
    data = viewed([text], blot)
    assert marked(data)[0][0].startswith("a hyphenated [word] here")
    assert (data["doubts"][1]["spans"], data["doubts"][1]["blocks"]) == ([], [0])


def test_a_cell_has_its_words_box_and_an_empty_one_that_of_its_row_and_column():
    table = Sheet().table(100, 100, [("Series", "Boxes"), ("Deeds", ""), ("Wills", "45")])
    boxes = {(unit.get("row"), unit.get("column")): unit["box"] for unit in viewed([table])["units"]}
    assert boxes[3, 2] == list(table.lines[-1].bbox)
    assert boxes[2, 2] == [320, 136, table.lines[1].bbox[2], 164]


def test_a_table_without_lines_is_divided_evenly_and_merged_cells_count_as_a_correction_counts_them():
    html = '<table><tr><td rowspan=2 data-unit="9">a</td><td>b</td></tr><tr><td>c</td></tr></table>'
    data = viewed([block(html, "Table", (0, 0, 200, 100))])
    cells = [(unit["text"], unit["row"], unit["column"], unit["box"]) for unit in data["units"][1:]]
    assert cells[1:] == [("b", 1, 2, [100, 0, 200, 50]), ("c", 2, 2, [100, 50, 200, 100])]
    assert re.findall(r'data-unit="(\d)"', data["html"]) == ["0", "1", "2", "3"]


def test_lines_that_run_on_from_row_to_row_give_a_cell_no_more_than_its_row():
    sheet, rows = Sheet(), [("188. Lake", "oil"), ("189. Old tree", "ink"), ("190. Hill", "oil")]
    table = sheet.table(100, 100, rows)
    texts = "188. Lake oil 189.", "Old tree ink 190.", "Hill oil"
    table.lines = [sheet.line(100, 100 + 36 * row, text) for row, text in enumerate(texts)]
    price = Disagreement(place=(330, 136, 350, 164), model_text="", second_text="40")
    assert marked(viewed([table], disputed("text_missing", price))) == [["ink[]"]]


def test_a_cell_outside_any_table_cannot_claim_a_unit():
    assert re.findall(r'data-unit="(\d)"', viewed([block('<td data-unit="7">a</td>')])["html"]) == ["0"]
