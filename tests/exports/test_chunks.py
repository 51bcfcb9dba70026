import json
import re
from collections import Counter
from html import escape
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devstack.samples.files import CHECKOUT
from pagefleet import Block, Chunk, DocumentResult, PageResult, UsageError
from tests.support.results import block, exported, page_of, result_of

HALF = "The court has heard both of the parties at length, and has read all the papers that they sent, and it finds"


def heading(title, level=2):
    return block(f"<h{level}>{title}</h{level}>", "SectionHeader")


def table(*rows):
    cells = ("".join(f"<td>{cell}</td>" for cell in row) for row in rows)
    return block(f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>", "Table")


def chunks(*pages, limit=2000):
    """Each page is a list of blocks."""
    return result_of(*(page_of(*blocks, number=n) for n, blocks in enumerate(pages, 1))).chunks(max_characters=limit)


def texts(*pages, limit=2000):
    return [chunk.text for chunk in chunks(*pages, limit=limit)]


def test_a_result_has_the_text_markdown_and_chunks_of_its_files():
    pages = page_of(heading("Costs"), block("$5 *\u2028net*")), page_of(block("Two"), number=2, status="suspect")
    document = result_of(*pages, formats=["txt", "md", "chunks"])
    files = {name: content.decode() for name, content in exported(document).items()}
    stored = DocumentResult.model_validate_json(files["document.json"])
    assert (stored.text, stored.markdown) == (files["document.txt"], files["document.md"])
    assert stored.markdown == "\n\n".join(page.markdown for page in stored.pages) + "\n"
    assert stored.chunks() == [Chunk.model_validate_json(line) for line in files["document.chunks.jsonl"].splitlines()]
    assert [(chunk.id, chunk.flagged) for chunk in stored.chunks()] == [("id-0", False), ("id-1", True)]
    assert not {"text", "markdown", "chunks"} & json.loads(files["document.json"]).keys()


def test_a_result_of_the_first_release_has_them_too():
    stored = DocumentResult.model_validate_json((CHECKOUT / "tests/compatibility/v1/document.json").read_bytes())
    ids = {block.id for page in stored.pages for block in page.blocks}
    assert {source.block_id for chunk in stored.chunks() for source in chunk.sources} <= ids
    assert stored.pages[0].text.split()[0] in stored.chunks()[0].text


def test_each_section_starts_a_chunk_and_has_its_heading_path():
    first = [heading("Ruling", 1), heading("Facts"), block("One."), heading("Dates", 3), block("Two.")]
    assert [
        (chunk.headings, chunk.text) for chunk in chunks(first, [block("Three."), heading("Law"), block("Four.")])
    ] == [
        (["Ruling", "Facts"], "# Ruling\n\n## Facts\n\nOne."),
        (["Ruling", "Facts", "Dates"], "### Dates\n\nTwo.\n\nThree."),
        (["Ruling", "Law"], "## Law\n\nFour."),
    ]


def test_a_long_paragraph_is_cut_between_sentences_and_stays_with_its_heading():
    assert texts([heading("Law"), block("The first is here. The second, too, is here. A third.")], limit=36) == [
        "## Law\n\nThe first is here.",
        "The second, too, is here. A third.",
    ]


def test_a_paragraph_is_joined_over_a_page_and_its_footnotes_and_margins():
    first = [block(f"{HALF} the ap-"), block("1 See below.", "Footnote"), block("7", "PageFooter")]
    (chunk,) = chunks(first, [block("RULINGS", "PageHeader"), block("peal founded.", bbox=(1, 2, 3, 4))])
    assert (chunk.text, chunk.margins) == (f"{HALF} the appeal founded.\n\n1 See below.", ["7", "RULINGS"])
    assert [(one.page, one.block_id) for one in chunk.sources] == [(1, "p1-b1"), (2, "p2-b2"), (1, "p1-b2")]
    assert chunk.sources[1].bbox == (1, 2, 3, 4)


@pytest.mark.parametrize(
    ("end", "start", "is_joined"),
    [
        (f"{HALF} for", "Mrs Smith.", True),
        ("It is", "so.", True),
        (f"{HALF} this.", "and so on.", False),
        (f"{HALF} “this.”<sup>2</sup>", "Next.", False),
        (f"{HALF} that;", "(b) it is late.", False),
        ("Yours sincerely", "Dear Sir.", False),
    ],
)
def test_only_an_unfinished_sentence_is_joined(end, start, is_joined):
    (text,) = texts([block(end)], [block(start)])
    assert ("\n\n" not in text) == is_joined


def test_a_paragraph_is_joined_over_a_column_but_not_over_missing_text():
    assert texts([block(HALF, bbox=(0, 0, 390, 600)), block("so.", bbox=(410, 0, 800, 50))]) == [f"{HALF} so."]
    for first, number in ((page_of(block(HALF)), 3), (page_of(block(HALF), status="truncated"), 2)):
        found = result_of(first, page_of(block("so."), number=number)).chunks()
        assert "finds so" not in "|".join(chunk.text for chunk in found)


def test_a_table_is_split_by_rows_under_its_header_and_keeps_its_caption():
    rows = table(("Series", "Cost"), ("Deeds", "$960"), ("Wills", "a|b"), ("Rulings", "10<sup>3</sup>"), ("Maps", "4"))
    header = "| Series | Cost |\n| --- | --- |\n"
    assert texts([block("Some words of prose come first."), block("Table 1.", "Caption"), rows], limit=70) == [
        "Some words of prose come first.",
        f"Table 1.\n\n{header}| Deeds | $960 |",
        f"{header}| Wills | a\\|b |",
        f"{header}| Rulings | 10<sup>3</sup> |",
        f"{header}| Maps | 4 |",
    ]


def test_every_row_of_a_header_is_repeated():
    head = "<tr><th rowspan=2>A</th><th colspan=2>B</th></tr><tr><th>c</th><th>d</th></tr>"
    rows = "<tr><td>1</td><td>2</td><td>3</td></tr>" * 2
    header = "| A | B |  |\n| --- | --- | --- |\n| A | c | d |\n"
    assert texts([block(f"<table>{head}{rows}</table>", "Table")], limit=70) == [f"{header}| 1 | 2 | 3 |"] * 2


def test_text_is_not_escaped_and_a_list_keeps_its_numbers():
    assert texts([block("$5 [net]_"), block("<ol start=4><li>Pay.</li></ol>", "ListGroup")]) == ["$5 [net]_\n\n4. Pay."]


def test_a_page_without_blocks_or_with_only_a_header_keeps_its_text():
    bare = PageResult(page=1, status="ok", text="Bare.", model="m")
    picture = Block(label="Picture", bbox=None, text="", html="")
    (chunk,) = result_of(bare, page_of(block("Head", "PageHeader"), picture, number=2)).chunks()
    assert (chunk.text, [source.block_id for source in chunk.sources]) == ("Bare.\n\nHead", [None, "p2-b1"])


def test_text_without_letters_is_kept_although_its_html_is_empty():
    assert texts([Block(label="Text", bbox=None, text="§ —", html="")]) == ["§ —"]


def test_a_page_that_gave_no_text_is_named():
    document = result_of(page_of(block("One.")), page_of(number=2, status="failed"), formats=["chunks"])
    exported(document)
    assert document.export_notes["chunks"].message.startswith("Pages 2 are flagged and have no text")


def test_text_without_spaces_is_cut_after_a_sentence_or_a_whole_letter():
    assert texts([block("一二三。四五六七")], limit=6) == ["一二三。", "四五六七"]
    assert texts([block("abe\u0301f")], limit=3) == ["ab", "e\u0301f"]


@pytest.mark.parametrize("limit", [0, -1, 2.5, "500", None, True])
def test_a_wrong_limit_is_refused(limit):
    with pytest.raises(UsageError, match="max_characters"):
        result_of().chunks(max_characters=limit)


KINDS = ["Text"] * 4 + ["SectionHeader", "Table", "ListGroup", "Caption", "Footnote", "PageHeader", "Figure", "Code"]


@st.composite
def documents(draw):
    """No letter is used twice, so each one can be traced wherever it is cut. Also gives the tables' header letters."""
    letters, in_headers = map(chr, count(0x4E00)), set()

    def words(most):
        gaps = st.sampled_from([" ", " ", " ", ". ", ", ", "-", "", "\n", " | ", " # ", " <", "\xa0"])
        parts = draw(st.lists(st.tuples(st.integers(1, 6), gaps), min_size=1, max_size=most))
        return escape("".join("".join(next(letters) for _ in range(size)) + gap for size, gap in parts))

    def any_block():
        label = draw(st.sampled_from(KINDS))
        if label == "Table":
            rows = [[words(3), words(3)] for _ in range(draw(st.integers(1, 5)))]
            in_headers.update(traced("".join(rows[0])))
            return table(*rows)
        level = draw(st.integers(1, 4))
        markup = {
            "SectionHeader": f"<h{level}>{{}}</h{level}>",
            "ListGroup": "<ul><li>{}</li></ul>",
            "Code": "<pre>{}</pre>",
        }
        made = block(markup.get(label, "<p>{}</p>").format(words(30)), label)
        return made.model_copy(update={"html": ""}) if draw(st.integers(0, 9)) == 9 else made

    statuses = draw(st.lists(st.sampled_from(["ok", "ok", "suspect", "truncated"]), min_size=1, max_size=4))
    pages = [
        page_of(*(any_block() for _ in range(draw(st.integers(0, 4)))), number=number, status=status)
        for number, status in enumerate(statuses, 1)
    ]
    return result_of(*pages), in_headers


def traced(text):
    return re.findall("[\u4e00-\u9fff]", text)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(documents(), st.sampled_from([1, 2, 7, 25, 40, 60, 90, 150, 400, 2000]))
def test_no_text_is_lost_or_doubled_and_all_of_it_is_cited(made, limit):
    document, in_headers = made
    found = document.chunks(max_characters=limit)
    blocks = {one.id: (page, one) for page in document.pages for one in page.blocks}
    home = {letter: one.id for _, one in blocks.values() for letter in traced(one.text)}
    seen = Counter(letter for chunk in found for letter in traced(chunk.text + "".join(chunk.margins)))
    assert seen.keys() == home.keys()
    assert {letter for letter, times in seen.items() if times > 1} <= in_headers
    for _, one in blocks.values():
        assert [letter for letter in seen if home[letter] == one.id] == traced(one.text)
    for chunk in found:
        assert 0 < len(chunk.text) <= limit
        assert chunk.text == chunk.text.strip()
        cited = {source.block_id for source in chunk.sources}
        assert {home[letter] for letter in traced(chunk.text)} <= cited
        assert all(set(chunk.text) & set(blocks[name][1].text + "#-|`\\") for name in cited)
        assert all(source.page == blocks[source.block_id][0].page for source in chunk.sources)
        assert chunk.flagged == any(blocks[name][0].flagged for name in cited)


@pytest.mark.parametrize(("first_row", "is_header"), [(["Rent", "$1,200.00"], False), (["Item", "2019"], True)])
def test_a_first_row_of_data_is_not_repeated(first_row, is_header):
    found = texts([table(first_row, *([f"Payment {number}", "100"] for number in range(8)))], limit=110)
    assert len(found) > 1
    assert sum(first_row[1] in text for text in found) == (len(found) if is_header else 1)
    assert all(text.splitlines()[1] == "| --- | --- |" for text in found)
