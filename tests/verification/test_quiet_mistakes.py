"""Mistakes in places where a difference could be explained away: at a line's edge, in a margin, beside other print."""

import pytest

from pagefleet.ocr.verify import words
from pagefleet.ocr.verify.comparison import Comparison
from tests.support.results import block
from tests.verification.conftest import LINES, TRUE
from tests.verification.test_comparison import BODY, PAGE, ROWS, body, found, line, paragraph, table  # noqa: F401

DOUBTFUL = "tirne Hcr lamdlcrd clairns anears cf 9,999 pcumds amd"


def codes(lines, *blocks):
    return [code for code, *_ in found(lines, *blocks)]


@pytest.fixture
def amid(body):  # noqa: F811
    def amid(printed, written):
        lines = paragraph([*LINES[:2], *printed.split("\n"), *LINES[3:5]])
        return codes(lines, body(" ".join([*LINES[:2], written, *LINES[3:5]])))

    return amid


@pytest.mark.parametrize(
    ("printed", "written", "code"),
    [
        ("she paid 12.50 in all", "she paid 125.0 in all", "number_differs"),
        ("she paid 1,250.00 in all", "she paid 125,000 in all", "number_differs"),
        ("a rate of 0.125 in all", "a rate of 0125 in all", "number_differs"),
        ("she paid USD25 in all", "she paid USD in all", "number_differs"),
        ("it is $500 + $20 = $520 now", "it is $500 + $70 = $520 now", "number_differs"),
        ("Fee $25 Name ____ Total $ due", "Fee $75 Name ____ Total $ due", "number_differs"),
        ("on 03/04/2021 at noon", "on 04/03/2021 at noon", "text_out_of_order"),
        ("from 1990 to 1995 he was", "from 1995 to 1990 he was", "text_out_of_order"),
        ("it was lawful to do so", "it was unlawful to do so", "word_differs"),
        ("it was inadmissible then", "it was admissible then", "word_differs"),
        ("so it was\nserved on her", "so it was not served on her", "text_not_on_page"),
        ("so there was no\nservice on her", "so there was service on her", "text_missing"),
        ("a sum of\neuros was paid", "a sum of 500 euros was paid", "number_differs"),
        ("the sum was\n50 euros in all", "the sum was euros in all", "number_differs"),
        ("the sum was 5\neuros in all", "the sum was euros in all", "number_differs"),
        ("x2\nwhich holds only when both terms vanish", "<math>x^2</math>", "text_missing"),
    ],
)
def test_a_small_mistake_that_changes_the_meaning_is_found(amid, printed, written, code):
    assert amid(printed, written) == [code]


@pytest.mark.parametrize(
    ("printed", "written"),
    [
        ("a score of 093 in all", "a score of 0.93 in all"),
        ("she paid 1,25000 in all", "she paid 1,250.00 in all"),
        ("she paid 12,50 in all", "she paid 12.50 in all"),
        ("in 2019. It follows that", "in 2019.<sup>12</sup> It follows that"),
        ("so it is. It follows that", "so it is.<sup>123</sup> It follows that"),
        ("see No. 5 of that year", "see № 5 of that year"),
        ("where xi is at most n", r"where $x_i \leq$ is at most $n$"),
        ("as it was said\n15     by the judge", "as it was said by the judge"),
    ],
)
def test_a_faint_point_a_raised_mark_or_a_lines_number_is_no_disagreement(amid, printed, written):
    assert amid(printed, written) == []


@pytest.mark.parametrize("bbox", [BODY, None])
@pytest.mark.parametrize(("tag", "expected"), [("ol", set()), ("ul", {"text_missing"})])
@pytest.mark.parametrize("numbers", [("(vii)", "(viii)", "(ix)"), ("100.", "101.", "102.")])
def test_only_an_ordered_lists_markup_stands_for_its_numbers(numbers, tag, expected, bbox):
    lines = paragraph([f"{number} {text}" for number, text in zip(numbers, LINES, strict=False)])
    items = "".join(f"<li>{text}</li>" for text in LINES[:3])
    assert set(codes(lines, block(f"<{tag}>{items}</{tag}>", "ListGroup", bbox))) == expected


@pytest.mark.parametrize("text", ["Total due: $4,250.00", "Balance 4,250.00", "Summe 90,50 €"])
def test_a_total_at_the_foot_of_the_page_is_no_footer(body, text):  # noqa: F811
    assert codes([*paragraph(), line(text, 1900, height=20)], body(TRUE)) == ["text_missing"]


@pytest.mark.parametrize(
    "edge",
    [
        [line("Dear Miss Harker,", 200)],
        [line("and so the whole of the", 200)],
        [line("Paul Weber, Munich.", 1780)],
    ],
    ids=["salutation", "carried over", "last entry"],
)
def test_a_first_or_last_line_of_prose_is_no_header_or_footer(body, edge):  # noqa: F811
    assert codes(paragraph() + edge, body(TRUE)) == ["text_missing"]


def test_a_page_number_does_not_excuse_the_last_line_above_it():
    lines = [*paragraph(top=1480), line("Judge Mary Smith", 1760), line("12", 1900, left=500)]
    assert found(lines, block(TRUE, bbox=None)) == [("text_missing", "", "Judge Mary Smith")]


@pytest.mark.parametrize(
    "margin",
    [
        [line("© 2021 Acme Ltd. All rights reserved.", 1900)],
        [line("A History of Leeds.", 100, left=400), line("12", 100)],
        [line("A History of Leeds.", 100, height=20)],
    ],
)
def test_a_copyright_notice_or_a_running_title_may_end_with_a_full_stop(body, margin):  # noqa: F811
    assert codes(paragraph() + margin, body(TRUE)) == []


def test_repeated_column_headings_may_be_left_out():
    top = [line("12", 100, left=500), line("Number.", 160), line("Francs.", 160, left=800)]
    assert codes(top + paragraph(top=200), block(TRUE, bbox=None)) == []


def test_a_line_in_doubt_cannot_be_left_out(body):  # noqa: F811
    lines = paragraph()
    lines[2] = line(DOUBTFUL, 580, score=0.8)
    assert codes(lines, body(TRUE.replace(LINES[2], ""))) == ["text_missing"]
    # It may be the print of text that the model put elsewhere, and a far worse line may be no text at all.
    assert "text_missing" not in codes(lines, body(TRUE.replace(LINES[2], "") + " " + LINES[2]))
    lines[2] = line(DOUBTFUL, 580, score=0.4)
    assert codes(lines, body(TRUE.replace(LINES[2], ""))) == []


def test_a_line_in_doubt_hides_no_invented_sentence_once_the_readers_agree_on_it(body):  # noqa: F811
    lines = paragraph()
    lines[2] = line(LINES[2], 580, score=0.8)
    invented = TRUE.replace(LINES[3], "Neither party has asked for its costs. " + LINES[3])
    assert codes(lines, body(invented)) == ["text_not_on_page"]


def test_a_missing_line_is_found_beside_illegible_ones_which_stay_unjudged(body):  # noqa: F811
    lines = [*paragraph([DOUBTFUL] * 6, score=0.6), line("Costs are reserved until judgment", 740)]
    comparison = Comparison(lines, [body(" ".join(LINES[:6]))], PAGE)
    assert [finding.code for finding in comparison.findings] == ["text_missing"]
    assert comparison.coverage < 0.5


def test_illegible_print_that_the_reply_has_no_text_for_lowers_the_coverage(body):  # noqa: F811
    comparison = Comparison(paragraph() + paragraph([DOUBTFUL] * 7, 1000, score=0.4), [body(TRUE)], PAGE)
    assert comparison.findings == []
    assert 0.4 < comparison.coverage < 0.6


def cells(rows):
    return [line(text, 500 + 50 * y, 100 + 300 * x) for y, row in enumerate(rows) for x, text in enumerate(row) if text]


def test_a_picture_without_a_box_does_not_excuse_a_dropped_row():
    logo = block("", "Picture", None, description="A logo.")
    lines = [line("Acme", 350), *cells(ROWS)]
    assert codes(lines, logo, table(ROWS, None)) == []
    assert codes(lines, logo, table(ROWS[:2] + ROWS[3:], None)) == ["text_missing"]


@pytest.mark.parametrize("bbox", [BODY, None])
def test_a_number_in_an_empty_cell_is_found(bbox):
    assert found(cells([*ROWS[:2], ("Desks", "7", ""), ROWS[3]]), table(ROWS, bbox)) == [("number_differs", "915", "")]


def test_a_looping_reply_is_not_parsed_again_for_each_of_its_formulas(monkeypatch):
    parsed, parse = [], words.html_to_text
    monkeypatch.setattr(words, "html_to_text", lambda html: parsed.append(len(html)) or parse(html))
    looping = block("<p>" + "so <math>x</math> " * 200 + "</p>")
    assert [word.is_checkable for word in words.reply_words([looping])] == [True, False] * 200
    assert sum(parsed) <= len(looping.html)
