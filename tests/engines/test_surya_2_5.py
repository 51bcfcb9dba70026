"""surya 2.5's reply format."""

import json

import pytest

from devstack.samples.replies import compact, div
from pagefleet.exports.markdown import block_markdown
from pagefleet.ocr.engines.surya import adapter
from tests.served.conftest import codes
from tests.served.test_budgets import by_kind

GHOST = '<td data-kind="ghost">'
REPLY = (
    compact("County Court", "70 30 400 50", "Page-Header")
    + compact("<h2>Costs</h2>", "100 60 900 90", "Section-Header")
    + compact("<p>If <math>a<b</math>, pay &lt;5.</p>", "100 100 900 200")
    + compact("<table><|box|><|1|><|2|><|3|><|4|><tr><th>Year<th>Sum<tr><td>1998<td>12</table>", label="Table")
)


def parsed(reply):
    page = adapter().parse_page(reply, 2000, 1000)
    return [block for block, _ in page.blocks], page


def test_a_header_gives_its_block_a_label_and_a_box():
    blocks, page = parsed(REPLY)
    assert [(block.label, block.bbox, block.text) for block in blocks] == [
        ("PageHeader", (140, 30, 800, 50), "County Court"),
        ("SectionHeader", (200, 60, 1800, 90), "Costs"),
        ("Text", (200, 100, 1800, 200), "If a<b, pay <5."),
        ("Table", (0, 0, 2000, 1000), "Year\tSum\n1998\t12"),
    ]
    assert block_markdown(blocks[-1]) == "| Year | Sum |\n| --- | --- |\n| 1998 | 12 |"
    assert (page.recognised, page.malformed, "".join(REPLY[span] for _, span in page.blocks)) == (True, False, REPLY)


@pytest.mark.parametrize("form", ["{}<|im_end|>", "{}<|im_end!>\n", "```html\n{}\n```"])
def test_an_end_token_or_a_fence_is_not_text(form):
    blocks, page = parsed(form.format(REPLY))
    assert (blocks, page.malformed) == (parsed(REPLY)[0], False)


def test_a_reply_that_is_cut_anywhere_shows_no_markup_as_text():
    reply = REPLY.replace("a<b", "a+b").replace("&lt;", "&amp;")
    whole = "\n".join(block.text for block in parsed(reply)[0])
    for end in range(len(reply)):
        assert whole.startswith("\n".join(block.text for block in parsed(reply[:end])[0] if block.text)), reply[:end]


def test_headers_and_divs_may_be_mixed():
    reply = div("One") + compact("<div>Two</div></div>") + div("<table><tr><td>3<td>4</table>") + compact("Five")
    blocks, page = parsed(reply)
    assert ([block.text for block in blocks], page.malformed) == (["One", "Two", "3\t4", "Five"], False)
    assert "<td>3</td><td>4</td>" in blocks[2].html


@pytest.mark.parametrize(
    "broken",
    [
        "Kept",
        compact("<p>Kept</p>", "1 2 3"),
        compact("<p>Kept</p>", "1 2 3 4 5"),
        compact("<p>Kept</p>", "900 2 100 4"),
        compact("<p>Kept"),
        compact("<table><tr><td>Kept"),
        compact("<|1|><|2|>".join(["<p></p>", "<p>Kept</p>"])),
        "<|1|><|2|><|3|><|4|><p>Kept</p>",
        compact("</div>Kept"),
    ],
)
def test_a_broken_block_keeps_its_text_and_is_flagged(broken):
    blocks, page = parsed(broken + compact("Next"))
    assert ([block.text for block in blocks if block.text], page.malformed) == (["Kept", "Next"], True)


def parent(text, **spans):
    return "<td" + "".join(f' data-{name}="{span}"' for name, span in spans.items()) + f' data-kind="parent">{text}'


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([parent("A", cs=2) + GHOST, "<td>b<td>c"], ['<td colspan="2">A</td>', "<td>b</td><td>c</td>"]),
        (
            [parent("A", cs=2, rs=2) + GHOST + "<td>b", GHOST * 2 + "<td>c"],
            ['<td colspan="2" rowspan="2">A</td><td>b</td>', "<td>c</td>"],
        ),
        pytest.param(
            ["<td>a" + parent("B", rs=2), parent("C", rs=2) + GHOST, GHOST + "<td>d"],
            ['<td>a</td><td rowspan="2">B</td>', '<td rowspan="2">C</td>', "<td>d</td>"],
            id="a ghost beside one parent belongs to another",
        ),
        ([parent("A") + GHOST + "<td>b"], ['<td colspan="2">A</td><td>b</td>']),
        ([parent("A", cs=2) + GHOST + "A"], ['<td colspan="2">A</td>']),
        pytest.param([parent("A", cs=2) + GHOST + "7"], ["<td>A</td><td>7</td>"], id="a ghost's own text is kept"),
        pytest.param(["<td>a" + GHOST + "<td>b"], ["<td>a</td><td></td><td>b</td>"], id="no parent"),
        pytest.param([parent("A", cs=9999, rs=9999) + "<td>b"], ["<td>A</td><td>b</td>"], id="no ghosts"),
        (
            ["<td><table><tr><td>a<td>b</table><td>c"],
            ["<td><table><tr><td>a</td><td>b</td></tr></table></td><td>c</td>"],
        ),
    ],
)
def test_merged_cells_become_spans_and_no_cell_changes_its_column(rows, expected):
    (block,), page = parsed(compact("<table><tbody><tr>" + "<tr>".join(rows) + "</tbody></table>", label="Table"))
    assert (block.html, page.malformed) == (
        "<table><tbody><tr>" + "</tr><tr>".join(expected) + "</tr></tbody></table>",
        False,
    )


@pytest.mark.parametrize(
    ("label", "html", "expected"),
    [
        (
            "Image",
            '<img alt="Seal"/><p class="img-text">PAID</p><p class="img-desc">A seal.</p>',
            ("", "A seal.\nPAID"),
        ),
        ("Picture", '<img alt="A signature"/>', ("", "A signature")),
        ("Figure", "<table><tr><td>About 40</table>", ("", "About 40")),
        ("Complex-Block", '<p>Printed</p><p class="img-desc">A map.</p>', ("Printed", "A map.")),
    ],
)
def test_what_the_model_says_of_a_picture_is_not_the_pages_text(label, html, expected):
    (block,), _ = parsed(compact(html, label=label))
    assert ((block.text, block.description), "img-desc" in block.html) == (expected, False)


@pytest.mark.anyio
async def test_block_mode_takes_the_compact_form(read, server):
    layout = json.dumps([{"label": "Table", "bbox": "<|0|><|0|><|1000|><|1000|>", "count": 20}])
    table = f"<table><|box|><|1|><|2|><|3|><|4|><tr>{parent('Sum', cs=2)}{GHOST}<tr><td>1<td>2</table><|im_end!>"
    server.script = by_kind("", layout, table)
    page = await read("surya-2.5")
    assert (codes(page), page.text) == ([], "Sum\n1\t2")
    assert page.blocks[0].html == '<table><tr><td colspan="2">Sum</td></tr><tr><td>1</td><td>2</td></tr></table>'
