import pytest
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from pagefleet import Block
from pagefleet.exports.markdown import page_markdown
from pagefleet.text.markup import html_to_text
from tests.support.results import block, page_of

VIEWER = MarkdownIt().enable("table").use(dollarmath_plugin).use(footnote_plugin)


def markdown(*blocks):
    return page_markdown(page_of(*blocks)).removeprefix("<!-- page 1 -->\n\n")


@pytest.mark.parametrize(
    "text", ["# 1", "1. one", "- a", "<script>x</script>", "*a* _b_ [c](d) `e`", "&amp;", "a\n===", "$5 or $6", "[^1]"]
)
@pytest.mark.parametrize("has_markup", [True, False])
def test_text_stays_text(text, has_markup):
    html = "<p>" + text.replace("&", "&amp;").replace("<", "&lt;").replace("\n", "<br>") + "</p>"
    shown = VIEWER.render(markdown(Block(label="Text", bbox=None, text=text, html=html * has_markup)))
    assert shown.startswith("<p>")
    assert html_to_text(shown) == text


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<h1>Title</h1><h3>Part <i>one</i></h3>", "# Title\n\n### Part *one*"),
        ("<p>A <b>bold </b>word, H<sub>2</sub>O</p>", "A **bold** word, H<sub>2</sub>O"),
        ("<p>It is <del>$500 </del>$300</p>", r"It is <del>\$500</del> \$300"),
        ("<p><del>thirty [30] days</del></p>", r"~~thirty \[30\] days~~"),
        ("<p><del>one<br>two</del></p>", "~~one~~  \n~~two~~"),
        ("<ul><li>One<ol><li>Inner</li></ol></li><li>• Two</li></ul>", "- One\n  1. Inner\n- Two"),
        ("<ol><li>7. Seventh</li><li>8. Eighth</li></ol>", "7. Seventh\n8. Eighth"),
        ("<p>So <math>a<b_1</math>.</p>", r"So $a\lt b_1$."),
        (r'<math display="block">\frac{a}{b}</math>', "$$\n\\frac{a}{b}\n$$"),
        ("<pre>if a:\n    ```</pre>", "````\nif a:\n    ```\n````"),
        ('<p><input type="checkbox" checked>Yes</p>', r"\[x\] Yes"),
        (
            "<table><caption>Fees</caption><tr><th colspan=2>A</th></tr>"
            "<tr><td rowspan=2>1|2</td><td><p>3</p></td></tr><tr><td><math>|x|</math></td></tr></table>",
            "Fees\n\n| A |  |\n| --- | --- |\n| 1\\|2 | 3 |\n| 1\\|2 | $\\|x\\|$ |",
        ),
    ],
)
def test_structure_is_kept(html, expected):
    assert markdown(block(html)) == expected


@pytest.mark.parametrize(
    "html",
    [
        "<table>stray<tr><td>one</td>lost<td>two</td></tr></table>",
        "<table><tr><td>one<table><tr><td>two</td><td>three</td></tr></table></td></tr></table>",
        "<ul>stray<li>one</li>two</ul>",
        "<table><tr><td>one</td><td>cut o",
        "one</div></body>two<!-- a comment -->",
    ],
)
def test_odd_markup_loses_no_word(html):
    shown = "".join(filter(str.isalpha, html_to_text(VIEWER.render(markdown(block(html))))))
    assert shown == "".join(filter(str.isalpha, html_to_text(html)))


def test_a_footnote_is_linked_if_it_is_cited_and_kept_if_not():
    body = block("<p>It was held<sup>1</sup> in 10<sup>3</sup> cases.</p>")
    notes = block("<p><sup>1</sup> See above.</p>", "Footnote"), block("<p>2 Never cited.</p>", "Footnote")
    text = markdown(body, *notes)
    assert text == "It was held[^p1-1] in 10<sup>3</sup> cases.\n\n[^p1-1]: See above.\n\n2 Never cited."
    assert 'class="footnote-item"' in VIEWER.render(text)


def test_headers_and_footers_are_left_out_and_a_flagged_page_is_marked():
    blocks = block("Reports", "PageHeader"), block("Title", "SectionHeader"), block("7", "PageFooter")
    assert page_markdown(page_of(*blocks, number=2, status="truncated")) == (
        "<!-- page 2 -->\n\n> **Page 2: truncated.** Something is amiss.\n\n## Title"
    )
    assert page_markdown(page_of(status="failed")).endswith("**Page 1: failed.** Something is amiss.")


@pytest.mark.parametrize(
    "html",
    [
        "<ul><li><pre>a&#13;&#13;&lt;img src=x&gt;</pre></li></ul>",
        "<p>Look!<sup>1</sup>(http://127.0.0.1/x.png)</p>",
        '<math display="block">```</math>',
    ],
)
def test_nothing_escapes_into_markup(html):
    text = markdown(block(html), block("<p>1 A note.</p>", "Footnote"))
    for shown in (VIEWER.render(text), MarkdownIt().render(text + "\n\nThe end")):
        assert ("<img" in shown, "A note" in shown, "```" in shown) == (False, True, False)


def test_a_power_is_not_a_footnote_reference():
    assert "[^" not in markdown(block("<p>50 m² and 10<sup>2</sup></p>"), block("<p>2 A note.</p>", "Footnote"))


@pytest.mark.parametrize("unit", ["m", "km", "ft"])
def test_a_power_of_a_unit_is_not_a_footnote_reference(unit):
    assert "[^" not in markdown(block(f"<p>A plot of 40 {unit}²</p>"), block("<p>2 A note.</p>", "Footnote"))
