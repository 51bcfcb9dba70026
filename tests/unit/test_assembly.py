import json

import pytest

from pagefleet import Block, DocumentResult, PageResult, Reason
from pagefleet.config import load_config
from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.schemas.options import Options
from pagefleet.text.markup import html_to_text
from tests.support.results import exported


def page(number, status="ok", text="", html="", label="Text", code="why", **diagnostics):
    reasons = [] if status in ("ok", "blank") else [Reason(code=code, message="Something is amiss.")]
    blocks = [Block(label=label, bbox=None, text=text, html=html)]
    return PageResult(
        page=number, status=status, reasons=reasons, text=text, blocks=blocks, model="m", diagnostics=diagnostics
    )


def document(*pages, **options):
    return assemble(DocumentFacts("id", "scan.pdf", None, load_config(None).settings_for(Options(**options))), pages)


def files(result):
    return {name: content.decode() for name, content in exported(result).items()}


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["ok", "blank"], "complete"),
        (["ok", "suspect"], "needs_review"),
        (["truncated"], "needs_review"),
        (["ok", "failed"], "needs_review"),
        (["failed", "failed"], "failed"),
    ],
)
def test_a_document_is_complete_only_if_every_page_is(statuses, expected):
    assert document(*(page(number, status) for number, status in enumerate(statuses, 1))).status == expected


def test_a_failed_document_has_its_cause_and_no_text_file():
    result = document(page(1, "failed", code="corrupt_file"))
    assert (result.error.code, list(files(result))) == ("corrupt_file", ["document.json"])
    assert document(page(1, "failed", code="one"), page(2, "failed", code="other")).error.code == "no_page_read"


def test_the_summary_adds_up_the_pages():
    summary = document(
        page(3, "suspect", tokens=5, seconds=0.5), page(1, tokens=7, seconds=1), page(2, tokens="odd")
    ).summary
    assert (summary.pages, summary.flagged_pages, summary.reasons) == ({"ok": 2, "suspect": 1}, [3], {"why": [3]})
    assert (summary.tokens, summary.seconds) == (12, 1.5)


def test_the_result_is_always_written_and_last():
    assert list(files(document(page(1), formats=["txt"]))) == ["document.txt", "document.json"]


def test_form_feeds_separate_the_pages_and_nothing_else():
    text = files(document(page(2, "blank"), page(1, text="a\fb"), page(3, text="c")))["document.txt"]
    assert text == "a\nb\n\f\fc\n"


def test_keys_that_no_schema_names_survive():
    written = json.loads(files(document(page(1, novel={"deep": [1.5]})))["document.json"])
    written["pages"][0]["added_later"] = written["pages"][0]["blocks"][0]["added_later"] = 1
    assert json.loads(DocumentResult.model_validate(written).model_dump_json()) == written
    assert written["pages"][0]["diagnostics"] == {"novel": {"deep": [1.5]}}


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>One <b>bold</b>\n word</p><p>Two<br>lines &amp; more</p>", "One bold word\nTwo\nlines & more"),
        ("<table><tr><td>a</td> <td></td><td>c<br>d</td></tr><tr><td>e</td></tr></table>", "a\t\tc d\ne"),
        ('<input type="checkbox" checked>Yes <input type="checkbox">No <input value="Rossi">', "[x] Yes [ ] No Rossi"),
        ("<pre>if a:\n    b</pre>", "if a:\n    b"),
        ("<math>a < b</math>", "a < b"),
        ("<math>a<b</math> and <math>c>d</math>", "a<b and c>d"),
    ],
)
def test_text_from_html(html, text):
    assert html_to_text(html) == text
