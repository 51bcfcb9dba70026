import math

from pagefleet.layout import lines_to_blocks
from pagefleet.layout.lines import straighten


def read(*lines, skew=0.0):
    """Each line is its text, left edge, row and width. Lines are 20 high, in rows 24 apart."""
    cos, sin = math.cos(math.radians(skew)), math.sin(math.radians(skew))
    quads = []
    for _, left, row, width in lines:
        corners = [(left, 24 * row), (left + width, 24 * row), (left + width, 24 * row + 20), (left, 24 * row + 20)]
        quads.append([(x * cos - y * sin, x * sin + y * cos) for x, y in corners])
    return lines_to_blocks(straighten(quads, [line[0] for line in lines], [1.0] * len(lines)))


def words(blocks):
    return " ".join(block.text for block in blocks).split()


def column(name, left, rows, width=400):
    return [(f"{name}{row}", left, row, width) for row in rows]


def test_columns_are_read_one_after_the_other_under_their_title_even_on_a_skewed_page():
    lines = [("title", 200, 0, 500), *column("a", 0, range(2, 9)), *column("b", 440, range(2, 9))]
    expected = [line[0] for line in lines]
    assert words(read(*reversed(lines))) == expected
    assert words(read(*lines, skew=4)) == expected


def test_a_full_width_line_parts_two_sets_of_columns():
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
    assert [block.text for block in read(*lines)] == ["One\ntwo", "Three\nfour", "Five"]
