import math

import pytest

from pagefleet.text.layout import lines_to_blocks
from pagefleet.text.layout.lines import deskew


def read(*lines, skew=0.0, page_height=3000, top=1000):
    """Each line is its text, left edge, row and width, and perhaps a height other than 20. Rows are 24 apart."""
    cos, sin = math.cos(math.radians(skew)), math.sin(math.radians(skew))
    quads = []
    for _, left, row, width, *height in lines:
        upper, lower = top + 24 * row, top + 24 * row + (height or [20])[0]
        corners = [(left, upper), (left + width, upper), (left + width, lower), (left, lower)]
        quads.append([(x * cos - y * sin, x * sin + y * cos) for x, y in corners])
    return lines_to_blocks(deskew(quads, [line[0] for line in lines], [1.0] * len(lines)), page_height)


def words(blocks):
    return " ".join(block.text for block in blocks).split()


def column(name, left, rows, width=400):
    return [(f"{name}{row}", left, row, width) for row in rows]


def test_columns_are_read_one_after_the_other_under_their_title_even_on_a_skewed_page():
    lines = [("title", 200, 0, 500), *column("a", 0, range(2, 9)), *column("b", 440, range(2, 9))]
    expected = [line[0] for line in lines]
    assert words(read(*reversed(lines))) == expected
    assert words(read(*lines, skew=4)) == expected


def test_a_full_width_line_separates_two_sets_of_columns():
    upper, lower = range(4), range(7, 11)
    lines = [*column("a", 0, upper), *column("b", 440, upper), ("across", 0, 5, 840)]
    lines += [*column("c", 0, lower), *column("d", 440, lower)]
    assert words(read(*lines)) == [line[0] for line in lines]


def test_three_columns():
    lines = [line for index, name in enumerate("abc") for line in column(name, 440 * index, range(5))]
    assert words(read(*lines)) == [line[0] for line in lines]


def test_a_caption_that_the_columns_flow_around_interrupts_neither():
    left = [*column("a", 0, range(4)), *column("a", 0, range(4, 8), 250), *column("a", 0, range(8, 12))]
    right = [*column("b", 440, range(4)), *column("b", 590, range(4, 8), 250), *column("b", 440, range(8, 12))]
    lines = [*left, *right, ("caption", 330, 6, 180)]
    assert words(read(*lines)) == [line[0] for line in lines]


def test_a_table_is_read_row_by_row_and_an_empty_cell_shifts_no_other():
    cells = [("Item", 0, 0, 300), ("Count", 400, 0, 80), ("Price", 600, 0, 80), ("<Ink>", 0, 1, 300), ("9", 640, 1, 40)]
    (table,) = read(*cells)
    assert (table.label, table.text) == ("Table", "Item\tCount\tPrice\n<Ink>\t\t9")
    assert "<tr><td>&lt;Ink&gt;</td><td></td><td>9</td></tr>" in table.html


def test_a_gap_or_an_indent_starts_a_paragraph():
    lines = [("One", 0, 0, 400), ("two", 0, 1, 400), ("Three", 30, 2, 370), ("four", 0, 3, 400), ("Five", 0, 5, 400)]
    assert [block.text for block in read(*lines)] == ["One two", "Three four", "Five"]


@pytest.mark.parametrize(
    ("upper", "lower", "joined"),
    [
        ("the judg-", "ment stands", "the judgment stands"),
        ("la Cassa¬", "zione", "la Cassazione"),
        ("REPUB-", "BLICA", "REPUBBLICA"),
        ("in Saint-", "Denis", "in Saint-Denis"),
        ("in 1998-", "2001", "in 1998-2001"),
        ("the EU-", "wide rule", "the EU-wide rule"),
        ("self-made or self-", "made", "self-made or self-made"),
        ("la guerra eri=", "trea", "la guerra eritrea"),
        ("Nord=", "Deutschland", "Nord-Deutschland"),
        ("so that x=", "y holds", "so that x= y holds"),
        ("with width=", "12 and", "with width= 12 and"),
        ("pre-", "and post-war", "pre- and post-war"),
        ("at www.my-", "court.org", "at www.my-court.org"),
        ("a dash -", "then more", "a dash - then more"),
        ("本院认为", "上诉成立", "本院认为上诉成立"),
    ],
)
def test_a_word_is_dehyphenated_and_its_lines_are_kept_as_printed(upper, lower, joined):
    (block,) = read((upper, 0, 0, 400), (lower, 0, 1, 400))
    assert (block.text, [line.text for line in block.lines]) == (joined, [upper, lower])


def body(first_row, rows, left=0):
    return [("and so the text runs on from one line to the next", left, first_row + row, 600) for row in range(rows)]


def test_each_part_of_a_page_is_labelled():
    lines = [("Supreme Court Reports", 0, 0, 200, 16), ("14", 580, 0, 20, 16), ("The Judgment", 0, 6, 300, 34)]
    lines += [*body(9, 6), ("Reasons for the decision", 0, 16, 250), *body(18, 8), ("• One point", 0, 27, 150)]
    lines += [("1 See the earlier ruling of this court.", 0, 33, 300, 15), ("Page 3 of 9", 250, 38, 100)]
    assert [block.label for block in read(*lines, top=40, page_height=1020)] == (
        [
            "PageHeader",
            "PageHeader",
            "SectionHeader",
            "Text",
            "SectionHeader",
            "Text",
            "ListGroup",
            "Footnote",
            "PageFooter",
        ]
    )


def test_text_that_reaches_the_margins_is_no_header_or_footer():
    lines = [("The end of a sentence.", 0, 0, 200), *body(2, 30), ("So ordered.", 0, 35, 100)]
    assert {block.label for block in read(*lines, top=20, page_height=900)} == {"Text"}


def test_numbered_clauses_are_no_table():
    lines = [("1.", 0, 0, 20), *body(0, 1, 60), ("2.", 0, 1, 20), *body(1, 2, 60)]
    assert {block.label for block in read(*lines)} == {"Text"}


def test_a_cell_of_two_lines_does_not_end_its_table():
    cells = [
        ("Item", 0, 0, 100),
        ("Price", 400, 0, 80),
        ("Fee for", 0, 1, 100),
        ("9", 400, 1, 20),
        ("filing", 0, 2, 70),
    ]
    assert [block.label for block in read(*cells, ("Stamp", 0, 3, 90), ("4", 400, 3, 20))] == ["Table"]


@pytest.mark.parametrize("left", [-150, 640])
def test_a_side_note_is_not_interleaved_with_the_text(left):
    note = [(f"note{row}", left, 1.2 + 0.7 * row, 110, 14) for row in range(5)]
    assert "note0 note1 note2 note3 note4" in [block.text for block in read(*body(0, 8), *note)]


def test_debits_and_credits_keep_their_columns_though_no_row_has_both():
    cells = [("Rent", 0, 0, 80), ("450", 300, 0, 50), ("Salary", 0, 1, 80), ("900", 500, 1, 50)]
    assert read(*cells)[0].text == "Rent\t450\nSalary\t\t900"


def test_a_forms_long_labels_stay_beside_their_values():
    cells = [(f"{name} {row}", left, row, 250) for row in range(4) for name, left in (("Label", 0), ("Value", 400))]
    assert read(*cells)[0].text.startswith("Label 0\tValue 0\n")


@pytest.mark.parametrize(("width", "rows"), [(400, 2), (130, 6)])
def test_a_short_or_narrow_column_of_prose_is_no_table(width, rows):
    lines = [
        (f"and {side} {row}", left, row, width)
        for side, left, count in (("a", 0, 6), ("b", width + 40, rows))
        for row in range(count)
    ]
    assert words(read(*lines)) == " ".join(line[0] for line in lines).split()


def test_line_numbers_make_no_table():
    numbers = [(str(row + 1), -60, row, 20) for row in range(8)]
    assert [block.text for block in read(*numbers, *body(0, 8))][1:] == ["1 2 3 4 5 6 7 8"]


@pytest.mark.parametrize("last", [("2019.", 0, 30, 60), ("Amount payable: EUR 12,500", 0, 34, 300)])
def test_the_texts_own_last_line_is_no_footer(last):
    assert "PageFooter" not in [block.label for block in read(*body(0, 30), last, top=60, page_height=920)]
