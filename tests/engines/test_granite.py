import pytest
from docling_core.types.doc.document import DoclingDocument, DocTagsDocument
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from devstack.samples.files import A4, encode, text_page
from devstack.samples.prose import prose
from pagefleet.exports.markdown import block_markdown
from pagefleet.ocr.engines.granite import adapter
from pagefleet.ocr.engines.served.loops import find_loop
from tests.engines.conftest import LINES
from tests.served.conftest import attempts, codes
from tests.support.replies import doctag, doctags

# What the model, with its real weights, wrote for examples/scans/table.tif.
RECORDED = (
    "<doctag><section_header_level_1><loc_180><loc_43><loc_320><loc_55>Cost of scanning</section_header_level_1>\n"
    "<otsl><loc_54><loc_79><loc_443><loc_149><ched>Series<ched>Boxes<ched>Pages<ched>Cost<nl><fcel>Deeds<fcel>1 20"
    "<fcel>48,000<fcel>960.00<nl><fcel>Wills<fcel>45<fcel>18,500<fcel>370.00<nl><fcel>Rulings<fcel>310<fcel>124,250"
    "<fcel>2,485.00<nl></otsl>\n</doctag>"
)
EVERY_KIND = doctags(
    doctag("page_header", "Reports", (40, 10, 200, 20)),
    doctag("title", "Città & Co.", (40, 30, 460, 50)),
    doctag("section_header_level_2", "Costs", (40, 60, 200, 70)),
    doctag("text", "They follow the event.", (40, 80, 460, 120)),
    f"<unordered_list>{doctag('list_item', 'Fees', (50, 130, 99, 140))}\n"
    f"{doctag('list_item', 'Travel', (50, 141, 99, 150))}\n</unordered_list>",
    doctag("formula", "x ^ { 2 }", (40, 160, 460, 180)),
    doctag("code", "<_Python_>print(1)", (40, 190, 460, 200)),
    doctag("picture", "<logo>" + doctag("caption", "The seal", (40, 301, 99, 310)), (40, 210, 460, 300)),
    doctag("footnote", "1 See above.", (40, 460, 460, 470)),
    doctag("page_footer", "7", (240, 480, 260, 490)),
)


def parse(reply, size=A4):
    page = adapter().parse_page(reply, *size)
    return [block for block, _ in page.blocks], page.malformed


def test_a_recorded_reply_gives_a_heading_and_a_table():
    (heading, table), malformed = parse(RECORDED, (1000, 2000))
    assert (heading.label, heading.bbox, heading.html) == (
        "SectionHeader",
        (360, 172, 640, 220),
        "<h2>Cost of scanning</h2>",
    )
    assert (table.label, table.text.splitlines()[2], malformed) == ("Table", "Wills\t45\t18,500\t370.00", False)
    assert block_markdown(table).startswith("| Series | Boxes | Pages | Cost |\n| --- |")


def test_our_blocks_are_those_of_doclings_parser_on_the_whole_reply():
    ours, malformed = parse(EVERY_KIND)
    tags = DocTagsDocument.from_doctags_and_image_pairs([EVERY_KIND], [Image.new("L", A4)])
    theirs = DoclingDocument.load_from_doctags(tags).texts
    assert ([block.label for block in ours], malformed) == (
        [
            *("PageHeader", "SectionHeader", "SectionHeader", "Text", "ListGroup", "ListGroup", "Equation", "Code"),
            *("Picture", "Caption", "Footnote", "PageFooter"),
        ],
        False,
    )
    for one, other in zip([block for block in ours if block.text], theirs, strict=True):
        assert (one.text, one.bbox) == (other.text, pytest.approx(other.prov[0].bbox.as_tuple(), abs=1))


@pytest.mark.parametrize(
    ("cells", "html"),
    [
        ("<ched>A<lcel><nl><fcel>1<fcel>2<nl>", '<td colspan="2">A</td></tr><tr><td>1</td><td>2</td>'),
        ("<rhed>A<fcel>1<nl><ucel><fcel>2<nl>", '<td rowspan="2">A</td><td>1</td></tr><tr><td>2</td>'),
        ("<ched><ched>B<nl><fcel>1<fcel><nl>", "<td></td><td>B</td></tr><tr><td>1</td><td></td>"),
        ("<fcel><0.05<fcel>>3<nl>", "<td>&lt;0.05</td><td>&gt;3</td>"),
        ("<fcel>A<lcel><nl><ucel><xcel><nl>", '<td colspan="2" rowspan="2">A</td></tr><tr>'),
    ],
)
def test_a_tables_cells_stay_in_their_columns(cells, html):
    (table,), malformed = parse(doctags(doctag("otsl", cells)))
    assert (table.html, malformed) == (f"<table><tr>{html}</tr></table>", False)
    assert adapter().parse_page(doctags(doctag("otsl", cells)), *A4).warnings == []


@pytest.mark.anyio
@pytest.mark.parametrize(
    "cells",
    ["<ched>a<ched>b<ched>c<nl><fcel>1<fcel>3<nl>", "<fcel>a<fcel>b<nl><fcel>c<xcel><nl>", "<ucel><fcel>2<nl>"],
)
async def test_a_table_whose_rows_do_not_line_up_is_flagged(read, server, cells):
    server.script = lambda seen: doctags(doctag("otsl", cells))
    assert codes(await read("granite")) == ["uneven_table"]


@pytest.mark.parametrize(
    ("items", "markdown", "warnings"),
    [
        (["7. Pay", "8. Sign"], ["7. Pay", "8. Sign"], []),
        (["Pay", "Sign"], ["1. Pay", "2. Sign"], ["list_numbers_not_read"]),
    ],
)
def test_a_numbered_list_has_its_printed_numbers_or_is_flagged(items, markdown, warnings):
    reply = doctags(f"<ordered_list>{''.join(doctag('list_item', item) for item in items)}</ordered_list>")
    page = adapter().parse_page(reply, *A4)
    assert [(block.text, block_markdown(block)) for block, _ in page.blocks] == list(zip(items, markdown, strict=True))
    assert [reason.code for reason in page.warnings] == warnings


@pytest.mark.parametrize(("top", "labels"), [(10, ["Caption", "Table"]), (400, ["Table", "Caption"])])
def test_a_caption_is_a_block_of_its_own_where_it_is_printed(top, labels):
    caption = doctag("caption", "Table 1", (0, top, 500, top + 20))
    blocks, _ = parse(doctags(doctag("otsl", f"<fcel>1<nl>{caption}", (0, 50, 500, 300))))
    assert [block.label for block in blocks] == labels
    assert {block.text for block in blocks} == {"Table 1", "1"}


@pytest.mark.parametrize(
    ("element", "label", "text"),
    [
        (doctag("text", "If a<b and c>d, write to <clerk@example.com> &amp;"), "Text", None),
        (doctag("paragraph", "Kept words"), "Text", "Kept words"),
        (doctag("checkbox_selected", "Yes"), "Form", "[x] Yes"),
        (doctag("document_index", "<fcel>Preface<fcel>3<nl>"), "TableOfContents", "Preface\t3"),
        (doctag("key_value_region", "<key_0>Name<link_1></key_0><value_1>Lot 4</value_1>"), "Form", "Name\nLot 4"),
        (doctag("chart", "<bar_chart><fcel>1999<fcel>12<nl>"), "Figure", ""),
    ],
)
def test_the_rarer_elements_and_print_that_looks_like_a_tag(element, label, text):
    (block,), malformed = parse(doctags(element))
    as_written = element.removesuffix("</text>").rpartition("<loc_500>")[2]
    assert (block.label, block.text, malformed) == (label, as_written if text is None else text, False)


@pytest.mark.parametrize(
    "reply",
    [
        doctags(doctag("text", "First"), "Kept words"),
        doctags(doctag("text", "First"), "<text>Kept words</text>"),
        doctags(doctag("text", "First"), doctag("text", "Kept words", (9, 9, 1, 1))),
        doctags(doctag("text", "First").removesuffix("</text>"), doctag("text", "Kept words")),
        doctags(doctag("text", "First"), doctag("otsl", "<ecel>Kept words<nl>")),
        doctags(doctag("text", "First"), doctag("text", "Kept<loc_1><loc_2><loc_3><loc_4>words")),
        doctags(doctag("text", "First"), doctag("text", "Kept words")).removesuffix("</doctag>"),
        doctags(doctag("text", "First"), doctag("text", "Kept words")).removesuffix("xt>\n</doctag>"),
    ],
    ids=["stray", "no box", "bad box", "not closed", "no cell", "two boxes", "no end", "cut"],
)
def test_text_that_doclings_parser_would_drop_or_misplace_is_kept_and_flagged(reply):
    blocks, malformed = parse(reply)
    assert ([block.text for block in blocks], malformed) == (["First", "Kept words"], True)


TAGS = ["text", "otsl", "caption", "code", "list_item", "unordered_list", "key_value_region", "formula", "doctag"]
PIECES = [f"<{end}{name}>" for name in [*TAGS, "picture", "key_1", "value_2"] for end in ("", "/")]
PIECES += ["<fcel>", "<ecel>", "<lcel>", "<ucel>", "<xcel>", "<nl>", "<loc_1><loc_2><loc_3><loc_4>", " Ж ", "<", "&"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_no_reply_loses_or_doubles_a_word(reply):
    kept = "".join(block.text + (block.description or "") for block in parse(reply)[0])
    assert kept.count("Ж") == reply.count("Ж")


def test_a_sparse_table_or_one_whose_rows_are_alike_is_no_loop_but_endless_rows_are():
    start = "<doctag><otsl><loc_1><loc_1><loc_9><loc_9><fcel>Name<nl>"
    empty_row = "<ecel>" * 12 + "<nl>"
    assert find_loop(start + empty_row * 40) is None
    assert find_loop(start + "<fcel>not stated<fcel>none<nl>" * 60) is None
    assert find_loop(doctag("text", "Tick one") + doctag("checkbox_unselected") * 40) is None
    assert find_loop(start + empty_row * 200) is not None
    assert find_loop(start + "<ecel>" * 300) is not None


@pytest.mark.anyio
async def test_the_image_is_no_larger_than_the_model_uses_and_a_smaller_one_is_not_tried(read, server):
    server.script, server.context_length = lambda seen: doctags(doctag("text", prose(9000))), 4000
    page = await read("granite", encode(text_page(*LINES, size=A4)))
    assert (codes(page)[0], attempts(page, "kind"), max(server.seen[0].size)) == ("cut_off", ["page"], 2048)
