"""What a change does to a page's text, markup and word boxes, and what is refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagefleet import Change, PagefleetError, PageResult, ReviewRequest, TextLine
from pagefleet.corrections import review
from pagefleet.exports.inputs import lines_of
from pagefleet.exports.markdown import page_markdown
from pagefleet.results.merge import better_reading
from pagefleet.results.reviews import machine_reading, view_of, with_review
from pagefleet.text.markup import html_to_text
from tests.support.results import block, exported, page_of, result_of

TABLE = '<table><tr><th colspan="2">Fees</th></tr><tr><td>Filing</td><td>4O</td></tr></table>'
SETTINGS = result_of().settings


def printed(*texts):
    return [
        TextLine(
            text=text,
            bbox=(0, 20 * row, 600, 20 * row + 18),
            words=[(50 * column, 20 * row, 50 * column + 45, 20 * row + 18) for column in range(len(text.split()))],
        )
        for row, text in enumerate(texts)
    ]


class Reviewed:
    def __init__(self, *blocks, status="suspect"):
        self.machine, self.stored = page_of(*blocks, status=status, diagnostics={"seconds": 2}), None

    @property
    def page(self):
        return PageResult.model_validate_json(with_review(self.machine, self.stored).model_dump_json())

    def change(self, action, by="first", version=None, request_id="", **fields):
        request = ReviewRequest(changes=[Change(action=action, **fields)], version=version)
        self.stored = review(self.machine, self.stored, "0", request, by, request_id)
        return self.page

    def refusal(self, action, **fields):
        with pytest.raises(PagefleetError) as caught:
            self.change(action, **fields)
        return f"{caught.value.code}: {caught.value}"


def test_a_corrected_page_is_ok_and_keeps_what_the_machine_read():
    one = Reviewed(block("<p>Pay 1OO</p>"), block("<p>by May</p>"))
    page = one.change("replace", block=1, text="Pay 100")
    assert (page.status, page.reasons, page.risk, page.text) == ("ok", [], 0, "Pay 100\n\nby May")
    assert (page.review.by, page.review.action, page.review.reasons[0].code) == ("first", "corrected", "why")
    assert page.review.edits[0].replaced == "Pay 1OO"
    assert machine_reading(page) == one.machine


@pytest.mark.parametrize(
    ("html", "text", "expected"),
    [
        ("<p>Area 340<sup>2</sup> in totl</p>", "Area 3402 in total", "<p>Area 340<sup>2</sup> in total</p>"),
        ("<p>Area 34O<sup>2</sup></p>", "Area 3402", "<p>Area 340<sup>2</sup></p>"),
        ("<h3>Fndings</h3>", "Findings of fact", "<h3>Findings of fact</h3>"),
        ("<ul><li>one</li><li>tw o</li></ul>", "one\ntwo", "<ul><li>one</li><li>two</li></ul>"),
        ("<p>is so <b>liable</b></p>", "is not so liable", "<p>is not so <b>liable</b></p>"),
        ("<p>a</p>", "<script>a & b</script>", "<p>&lt;script&gt;a &amp; b&lt;/script&gt;</p>"),
        ("<h2>One</h2>", "One\nTwo", "<h2>One<br>Two</h2>"),
        (TABLE, "Fees\nFiling\t40", TABLE.replace("4O", "40")),
    ],
)
def test_markup_that_the_change_does_not_touch_stays(html, text, expected):
    assert Reviewed(block(html)).change("replace", block=1, text=text).blocks[0].html == expected


WORDS = st.sampled_from(["the", "exam", "example", "ple", "12", "<b>", "&amp;", "é", "x-", "a,"])
TEXTS = st.lists(st.lists(WORDS, min_size=1, max_size=6).map(" ".join), max_size=4).map("\n".join)


@given(TEXTS)
def test_text_html_and_lines_all_hold_the_new_words(text):
    old = block("<p>the <i>example</i> 12</p><p>a, the</p>", lines=printed("the exam-", "ple 12", "a, the"))
    (new,) = Reviewed(old).change("replace", block=1, text=text).blocks
    assert (new.text, html_to_text(new.html)) == (text, text)
    in_lines = " ".join(line.text for line in lines_of(new)).split()
    is_hyphenated = "exam-" in in_lines
    assert sorted(in_lines + ["example"] * is_hyphenated) == sorted(text.split() + ["exam-", "ple"] * is_hyphenated)


def test_unchanged_words_keep_their_boxes_and_their_hyphens():
    lines = printed("The defen-", "dant pays 1OO", "by May")
    page = Reviewed(block("<p>The defendant pays 1OO by May</p>", lines=lines)).change(
        "replace", block=1, text="The defendant pays 100 by May"
    )
    assert page.blocks[0].lines == printed("The defen-", "dant pays 100", "by May")


def test_a_cell_is_corrected_wherever_it_spans():
    one = Reviewed(block(TABLE, "Table"))
    one.change("cell", block=1, row=2, column=2, text="40")
    page = one.change("cell", block=1, row=1, column=2, text="Costs & <fees>")
    assert page.text == "Costs & <fees>\nFiling\t40"
    assert "| Filing | 40 |" in page_markdown(page)
    assert [edit.replaced for edit in page.review.edits] == ["4O", "Fees"]


def test_a_row_is_added_by_replacing_the_table():
    table = block(TABLE, "Table", lines=printed("Fees", "Filing 4O"))
    page = Reviewed(table).change("replace", block=1, text="Fees\t\r\nFiling\t40\r\nAppeal\t90\r\n")
    assert [line.text for line in lines_of(page.blocks[0])] == ["Fees", "Filing\t40", "Appeal\t90"]
    assert "| Appeal | 90 |" in page_markdown(page)


def test_added_text_takes_its_place_and_the_other_blocks_keep_their_ids():
    one = Reviewed(block("<p>One</p>"), block("<p>Four</p>"))
    one.change("add", block=2, text="Three", bbox=(1, 2, 30, 40))
    page = one.change("add", block=2, text="Two")
    assert page.text.split() == ["One", "Two", "Three", "Four"]
    assert [each.id for each in page.blocks] == ["p1-b1", "p1-e2", "p1-e1", "p1-b2"]
    assert one.change("withdraw", edit=1).text.split() == ["One", "Two", "Four"]


def test_withdrawing_everything_brings_the_flag_back():
    one = Reviewed(block("<p>Pay 1OO</p>"))
    one.change("replace", block=1, text="Pay 100")
    one.change("replace", block=1, text="Pay 700")
    assert "withdraw edit 2 first" in one.refusal("withdraw", edit=1)
    assert one.change("withdraw", edit=2).text == "Pay 100"
    page = one.change("withdraw")
    assert (page.status, page.text, page.review) == ("suspect", "Pay 1OO", None)
    assert [edit.text for edit in one.stored.withdrawn] == ["Pay 700", "Pay 100"]


def test_a_later_reading_stays_under_the_review_until_that_is_withdrawn():
    one = Reviewed(block("<p>Pay 1OO</p>"))
    accepted = one.change("accept")
    one.machine = better_reading(accepted, page_of(block("<p>Pay 700 now</p>"), status="suspect"), SETTINGS, force=True)
    assert (one.machine.text, one.page.text, one.page.status) == ("Pay 1OO", "Pay 1OO", "ok")
    page = one.change("withdraw")
    assert (page.text, page.status) == ("Pay 700 now", "suspect")
    assert better_reading(page, accepted, SETTINGS).review is None


def test_a_page_that_was_not_read_cannot_be_accepted_but_can_be_typed():
    one = Reviewed(status="failed")
    assert "no text to accept" in one.refusal("accept")
    assert one.change("add", text="By hand").status == "ok"


@pytest.mark.parametrize(
    ("action", "fields", "words"),
    [
        ("replace", {"block": 3, "text": "a"}, "its blocks are 1 to 2"),
        ("cell", {"block": 1, "row": 1, "column": 1, "text": "a"}, "not a table"),
        ("cell", {"block": 2, "row": 3, "column": 1, "text": "a"}, "2 rows and 2 columns"),
        ("add", {"text": " \n"}, "no text"),
        ("add", {"text": "a", "bbox": (0, 0, 900, 10)}, "800 by 600"),
        ("replace", {"block": 1, "text": "a\x1bb"}, "no printable character"),
        ("withdraw", {}, "no review"),
    ],
)
def test_a_wrong_change_is_refused_with_its_cause(action, fields, words):
    assert words in Reviewed(block("<p>a</p>"), block(TABLE, "Table")).refusal(action, **fields)


def test_a_page_that_changed_since_it_was_shown_is_not_overwritten():
    one = Reviewed(block("<p>a</p>"))
    shown = view_of(one.page).version
    one.change("replace", block=1, text="b", version=shown)
    assert one.refusal("accept", by="second", version=shown).startswith("review_conflict")
    assert one.change("replace", block=1, text="c", by="second", version=view_of(one.page).version).text == "c"


def test_without_a_version_only_a_change_that_meets_anothers_is_refused():
    one = Reviewed(block("<p>a</p>"), block(TABLE, "Table"))
    one.change("cell", block=2, row=2, column=2, text="40")
    one.change("cell", block=2, row=2, column=1, text="Appeal", by="second")
    assert "first corrected block 2" in one.refusal("cell", block=2, row=2, column=2, text="41", by="second")
    assert "first made edit 1" in one.refusal("withdraw", by="second")
    one.change("add", block=1, text="Title")
    assert "first added block 1" in one.refusal("replace", block=2, text="b", by="second")


def test_a_repeated_request_is_made_once():
    one = Reviewed(block("<p>a</p>"))
    assert [one.change("add", text="b", request_id="r").text for _ in range(2)] == ["a\n\nb"] * 2


def test_a_removed_block_is_no_picture():
    page = Reviewed(block("<p>Invented</p>"), block("<p>Printed</p>")).change("replace", block=1, text="")
    files = exported(result_of(page, formats=["txt", "alto"]))
    assert (files["document.txt"], b"Illustration" in files["document.alto.xml"]) == (b"Printed\n", False)
