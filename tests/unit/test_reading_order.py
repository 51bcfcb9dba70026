import random
import textwrap

import pytest

from devstack.samples import layouts
from devstack.samples.files import encode
from devstack.samples.prose import prose
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.text.layout.curl import rows_are_ambiguous
from tests.support.printed_lines import blocks_of, line, text_of, typed

FONT = layouts.default_font()


@pytest.mark.parametrize(
    "draw",
    [
        lambda: layouts.justified_columns(FONT, rows=10, gutter_ems=0.8),
        lambda: layouts.index(FONT, rows=5),
        lambda: layouts.pleading(FONT, divider=")"),
        lambda: layouts.curled_receipt(layouts.default_font(32)),
    ],
    ids=["narrow gutter", "index", "pleading", "curled receipt"],
)
def test_paddle_reads_a_drawn_page_in_order(draw):
    image, phrases = draw()
    text = "".join("".join(block.text for block in read_page(encode(image)).blocks).lower().split())
    places = [text.find("".join(phrase.lower().split())) for phrase in phrases]
    assert -1 not in places
    assert places == sorted(places)


def full_lines(count, seed, width=36):
    return [text for text in textwrap.wrap(prose(400 * count, seed), width) if len(text) == width][:count]


def test_columns_that_were_joined_are_cut_apart_with_their_word_boxes():
    left, right = full_lines(8, 1), full_lines(8, 2)
    lines = typed("\n".join(f"{one}  {other}" for one, other in zip(left, right, strict=True)))
    pieces = [piece for block in blocks_of(lines) for piece in block.lines]
    assert [piece.text for piece in pieces] == left + right
    assert all(len(piece.words) == len(piece.text.split()) and piece.bbox[0] == piece.words[0][0] for piece in pieces)


def test_a_space_that_was_lost_at_the_gutter_is_put_back():
    left, right = full_lines(12, 1), full_lines(12, 2)
    left[4] = left[4][:-1] + ","
    rows = [f"{one}  {other}" for one, other in zip(left, right, strict=True)]
    lines = typed("\n".join(rows))
    lines[4] = line(left[4] + right[4], 10, 24)
    assert text_of(lines) == " ".join(left + right)


@pytest.mark.parametrize(("space", "is_cut"), [("  ", True), (" ", False)])
def test_the_last_row_of_two_columns_is_cut_only_at_a_wide_space(space, is_cut):
    left, right = full_lines(9, 1), full_lines(9, 2)
    lines = [line(text, x, 20 + row) for x, side in ((0, left), (380, right)) for row, text in enumerate(side[:-1])]
    lines.append(line(left[-1] + space + right[-1], 0 if is_cut else 10, 28))
    across = [*left[:-1], *right[:-1], left[-1], right[-1]]
    assert text_of(lines) == " ".join(left + right if is_cut else across)


def test_boxes_that_overlap_in_the_gutter_do_not_join_the_columns():
    left, right = full_lines(9, 1), full_lines(9, 2)
    lines = [line(text, 18 * (row == 4), 20 + row) for row, text in enumerate(left)]
    lines += [line(text, 370 - 12 * (row == 4), 20 + row) for row, text in enumerate(right)]
    assert text_of(lines) == " ".join(left + right)


def test_prose_runs_on_beside_a_box_of_facts():
    text = full_lines(10, 1)
    facts = [line(f"{name}{row}", left, 22 + row) for row in range(6) for name, left in (("Key", 400), ("Value", 500))]
    blocks = blocks_of([*typed("\n".join(text)), *facts])
    assert [(block.label, len(block.lines)) for block in blocks] == [("Text", 10), ("Table", 12)]


@pytest.mark.parametrize("seed", range(10))
def test_spaces_that_line_up_by_chance_are_no_gutter(seed):
    rows = textwrap.wrap(prose(4000, seed), 80)
    assert text_of(typed("\n".join(rows))) == " ".join(rows)


def test_rows_that_repeat_one_wording_have_no_gutter():
    rows = [f"the sum for the month of {month:02} was paid in full by the tenant on time" for month in range(1, 25)]
    assert text_of(typed("\n".join(rows))) == " ".join(rows)


def side_by_side(*columns):
    return [line(text, 300 * x, 20 + row) for x, side in enumerate(columns) for row, text in enumerate(side)]


def test_an_index_is_read_down_its_columns_with_an_entry_to_a_block():
    left = ["abbey, 4", "anchor, 19", "  of iron, 20", "barge, 7", "beacon, 31", "cargo, 2"]
    right = ["dock, 12", "écluse, 40", "ferry, 9", "harbour, 1", "jetty, 88"]
    assert [block.text for block in blocks_of(side_by_side(left, right))] == [text.strip() for text in left + right]


def test_a_table_that_is_sorted_by_its_first_column_is_no_index():
    lines = side_by_side(["Abel", "Baker", "Cole", "Dunn", "Eyre"], ["York", "Leeds", "Truro", "Hull", "Poole"])
    assert [block.label for block in blocks_of(lines)] == ["Table"]


def test_a_bulleted_list_in_two_columns_is_no_table():
    lines = side_by_side(["• Rope", "• Tar", "• Nails"], ["• Oars", "• Sails", "• Flags"])
    assert text_of(lines) == "• Rope • Tar • Nails • Oars • Sails • Flags"


@pytest.mark.parametrize("numbers", [(1, 3, 2, 4), (1, 2, 3, 4)])
def test_numbered_panels_are_read_in_the_order_of_their_numbers(numbers):
    panels = {number: [f"{number}. Step", *full_lines(3, number, 26)] for number in numbers}
    lines = side_by_side(panels[numbers[0]] + panels[numbers[1]], panels[numbers[2]] + panels[numbers[3]])
    assert text_of(lines) == " ".join(text for number in sorted(panels) for text in panels[number])


def test_a_caption_keeps_its_sides_apart_and_ends_above_the_text():
    page = """\
ANA RUIZ,             ) No. 44-101
      Appellant,      )
   v.                 ) MOTION TO STAY
CITY OF ELM,          ) THE JUDGMENT
      Appellee.       )

I. FACTS"""
    assert text_of(typed(page)).replace(") ", "") == (
        "ANA RUIZ, Appellant, v. CITY OF ELM, Appellee. No. 44-101 MOTION TO STAY THE JUDGMENT I. FACTS"
    )


def test_a_form_that_names_the_parties_is_no_caption():
    lines = side_by_side(["Plaintiff", "Defendant", "Judge"], ["Ana Ruiz", "City of Elm", "B. Okoro"])
    assert text_of(lines) == "Plaintiff Ana Ruiz Defendant City of Elm Judge B. Okoro"


def test_line_numbers_that_were_joined_to_their_lines_stay_out_of_the_sentences():
    rows = full_lines(12, 3)
    lines = typed("\n".join(f"{number:2}{'  ' if number > 9 else '   '}{text}" for number, text in enumerate(rows, 1)))
    assert [block.text for block in blocks_of(lines)] == [" ".join(rows), "1 2 3 4 5 6 7 8 9 10 11 12"]


def test_every_fifth_line_may_be_numbered():
    rows = full_lines(16, 3)
    lines = typed("\n".join(f"{'' if number % 5 else number:2}    {text}" for number, text in enumerate(rows, 1)))
    assert [block.text for block in blocks_of(lines)] == [" ".join(rows), "5 10 15"]


def test_a_tables_row_numbers_are_no_line_numbers():
    lines = typed("\n".join(f"{number:2}    Item {number}      {number}.50" for number in range(1, 25)))
    assert blocks_of(lines)[0].text.startswith("1\tItem 1\t1.50\n")


def receipt(drop_rows, slope, unpriced=()):
    items = [line(f"ITEM {name}", 0, 20 + row, slope=0.0) for row, name in enumerate("ABCDEF")]
    prices = [line(f"{row}.50", 400, 20 + row + drop_rows, slope=slope) for row in range(6)]
    return items + prices + [line("NOTE HERE", 0, 20 + row, slope=0.0) for row in unpriced]


@pytest.mark.parametrize(("drop_rows", "slope"), [(1, 0.12), (-1, -0.12), (0.7, 0.15), (2, 0.2)])
def test_a_price_stays_with_its_item_on_a_curled_page(drop_rows, slope):
    lines = receipt(drop_rows, slope)
    assert blocks_of(lines)[0].text == "\n".join(f"ITEM {name}\t{row}.50" for row, name in enumerate("ABCDEF"))
    assert not rows_are_ambiguous(lines)


def test_a_flat_table_is_not_bent_to_suit_its_slanted_boxes():
    assert blocks_of(receipt(0, 0.06))[0].text.startswith("ITEM A\t0.50\n")


def test_a_curl_that_pairs_the_rows_in_two_ways_is_reported():
    assert rows_are_ambiguous(receipt(1, 0.18, unpriced=[-1]))


def test_no_word_is_lost_or_repeated_whatever_the_layout():
    for seed in range(100):
        chance = random.Random(seed)
        lines = [
            line(" ".join(f"W{row}x{column}x{word}" for word in range(chance.randint(1, 4))), 400 * column, 20 + row)
            for row in range(12)
            for column in range(3)
            if chance.random() < 0.6
        ]
        assert sorted(text_of(lines).split()) == sorted(word for one in lines for word in one.text.split())
