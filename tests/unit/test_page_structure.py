from dataclasses import replace

import pytest

from tests.support.printed_lines import blocks_of, line, typed

SENTENCE = "and so the text runs on from one line of the page to the next one"


def body(first_row, rows=4):
    return [line(SENTENCE, 0, first_row + row) for row in range(rows)]


def tables(lines, page_height=2000):
    blocks = blocks_of(lines, page_height)
    return [[row.split("\t") for row in block.text.split("\n")] for block in blocks if block.label == "Table"]


FIGURES = """\
Deeds      1,200     48,000
Wills      4,500     18,500
Leases     3,100     24,250"""


def test_a_header_that_was_detected_as_one_line_is_cut_into_its_cells():
    (table,) = tables(typed("Series  Boxes held  Pages read\n" + FIGURES))
    assert table[:2] == [["Series", "Boxes held", "Pages read"], ["Deeds", "1,200", "48,000"]]


def test_a_sentence_above_a_table_is_not_its_header():
    blocks = blocks_of(typed("The archive holds all of these\n" + FIGURES))
    assert [block.label for block in blocks][1:] == ["Table"]


def test_a_header_that_was_detected_twice_is_written_once():
    lines = [*typed("Series     Boxes     Pages\n" + FIGURES), line("Series     Boxes     Pages", 0, 20)]
    assert [block.text.split("\n")[0] for block in blocks_of(lines)] == ["Series\tBoxes\tPages"]


def test_a_header_of_two_lines_is_one_row():
    (table,) = tables(typed("Series     Boxes     Pages\n           Held      Read\n" + FIGURES))
    assert table[0] == ["Series", "Boxes Held", "Pages Read"]


def test_the_header_of_a_wide_table_at_the_top_of_a_page_is_no_page_header():
    rows = ["Series name   Boxes held   Pages read", *["Deeds, 1901   1,200,000    48,000,000"] * 3]
    lines = typed(rows[0], first_row=1) + typed("\n".join(rows[1:]), first_row=2.8)
    assert tables(lines)[0][0] == ["Series name", "Boxes held", "Pages read"]


def test_a_subheading_that_spans_columns_does_not_split_its_table():
    assert [len(table) for table in tables(typed(f"{FIGURES}\nRecords of the county court\n{FIGURES}"))] == [7]


def test_two_tables_with_their_own_titles_stay_apart():
    one = "Series     Boxes     Pages\n" + FIGURES
    assert [len(table) for table in tables(typed(f"{one}\n\n\nAnnex\n{one}"))] == [4, 4]


def test_a_cell_of_many_lines_is_one_cell():
    page = """\
Item            Price
Repair of       90.00
the east
gate and re-
painting of
its posts
Hinges and      12.00
screws"""
    assert tables(typed(page)) == [
        [
            ["Item", "Price"],
            ["Repair of the east gate and repainting of its posts", "90.00"],
            ["Hinges and screws", "12.00"],
        ]
    ]


def test_long_cells_do_not_make_a_table_into_columns_of_prose():
    row = "Repair of the eastern gate    Northern Timber and Iron Ltd    90.00"
    assert tables(typed("\n".join([row] * 5))) == [[row.split("    ")] * 5]


def test_a_currency_sign_stays_with_its_figure():
    assert tables(typed("Sales     $    178\nCosts           41")) == [[["Sales", "$ 178"], ["Costs", "41"]]]


def margins(lines):
    return [block.text for block in blocks_of(lines, 1000) if block.label in ("PageHeader", "PageFooter")]


@pytest.mark.parametrize(
    ("left", "right", "row"),
    [
        ("Invoice 5531", "Due 2 May 2030", 1),
        ("Rechnung Nr.", "2041", 1),
        ("Policy 88-20417", "Harbour Mutual", 1),
        ("Total", "450", 39),
        ("Te betalen", "1.204,50", 39),
        ("Please send", "£75", 39),
    ],
)
def test_a_documents_number_or_total_is_no_header_or_footer(left, right, row):
    assert margins([line(left, 0, row), line(right, 500, row), *body(8, 20)]) == []


@pytest.mark.parametrize(
    "footer",
    [
        [line("Revision: 3", 0, 37), line("Form 12-B", 280, 37), line("4 May 2030", 550, 37)],
        [line("Download date: 4 May 2030", 0, 39)],
        [line("Annual Report 2030", 0, 39), line("17", 630, 39)],
    ],
)
def test_a_footer_may_have_figures(footer):
    assert margins([*body(8, 27), *footer]) == [one.text for one in footer]


def test_display_type_at_the_top_of_a_poster_is_no_header():
    lines = [line("SPRING FAIR", 0, 1, size=3), line("ALL WELCOME", 0, 20, size=3), line("FREE ENTRY", 0, 23, size=3)]
    assert margins(lines) == []


def heading_tags(*headings):
    lines = [
        one
        for index, (text, size) in enumerate(headings)
        for one in (line(text, 0, 20 + 9 * index, size=size), *body(23 + 9 * index))
    ]
    return [block.html[1:3] for block in blocks_of(lines) if block.label == "SectionHeader"]


def test_a_headings_level_follows_its_number():
    headings = [("2 Methods", 1), ("2.1 Samples", 1), ("2.1.1 Storage", 1), ("3 Results", 1), ("References", 1)]
    assert heading_tags(*headings) == ["h2", "h3", "h4", "h2", "h2"]


def test_a_headings_level_follows_its_size():
    headings = [("Annual Report", 2), ("Finance", 1.4), ("Income", 1), ("Staff", 1.4)]
    assert heading_tags(*headings) == ["h1", "h2", "h3", "h2"]


def test_a_page_without_a_title_has_no_first_level():
    assert heading_tags(("Finance", 1.4), ("Staff", 1.4)) == ["h2", "h2"]


def test_a_title_without_descenders_is_no_page_header():
    title = line("Notes on Bolts", 200, 1, size=1.5)
    blocks = blocks_of([replace(title, bottom=title.top + 23), *body(5, 8)], 1000)
    assert blocks[0].html == "<h1>Notes on Bolts</h1>"


def test_a_tall_cell_that_begins_above_its_short_neighbours_stays_in_its_own_row():
    above = typed("No.   Substance            Code\n158   Cadmium fluoride     232")
    tall = typed("      mixture of the salt\n157   and its two esters   233\n      in any proportion", first_row=22.3)
    (table,) = tables(above + tall)
    assert table[1:] == [
        ["158", "Cadmium fluoride", "232"],
        ["157", "mixture of the salt and its two esters in any proportion", "233"],
    ]


def test_an_arrow_is_a_bullet():
    assert {block.label for block in blocks_of(typed("➢ The first point\n➢ The second point"))} == {"ListGroup"}
