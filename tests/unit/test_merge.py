"""Merging one run's result into an earlier result of the same bytes."""

import itertools

import pytest

from pagefleet import Reason, Settings
from pagefleet.results.assembly import CANCELLED, DocumentFacts, assemble
from pagefleet.results.merge import merge, merge_run, pages_still_to_read
from pagefleet.results.spool import temporary_spool
from pagefleet.schemas.fingerprint import fingerprint
from pagefleet.schemas.reasons import Disagreement
from pagefleet.schemas.results import Verification
from tests.support.results import block, page_of

TEXT = "The rent is 120 pounds a year, and is due at Michaelmas."
FULL = Verification(mode="full", coverage=1)
_clock = itertools.count(1)


def settings(model="a", **more):
    return Settings(**{"model": model, "engine": "chandra", "formats": ["json"], "verify": "auto", **more})


def reading(number=1, status="ok", text=TEXT, model="a", **more):
    blocks = [] if status in ("failed", "not_read") else [block(text)]
    return page_of(*blocks, number=number, status=status, model=model, diagnostics={"seconds": next(_clock)}, **more)


def disputed():
    difference = Disagreement(place=(0, 0, 9, 9), model_text="120", second_text="720")
    reasons = [Reason(code="number_differs", message="Which?", disagreements=[difference])]
    return reading(status="suspect", reasons=reasons, verification=FULL)


class Result:
    def __init__(self, pages):
        self.pages, self.document = pages, None

    def run(self, used, *readings, force=False, stop=None):
        new = assemble(DocumentFacts("id", "a.pdf", None, used, "hash", 3), readings, stop)
        copies = [one.model_copy(deep=True) for one in readings]
        earlier = self.document or new.model_copy(update={"revision": 0})
        self.document = merge_run(earlier, self.pages, new, copies, force=force)

    def redo(self, used, *readings):
        self.document = merge(self.document, self.pages, readings, used)

    def left_for(self, used):
        return pages_still_to_read([1, 2, 3], self.document, self.pages, [fingerprint(used)])


@pytest.fixture
def result():
    with temporary_spool() as pages:
        yield Result(pages)


def test_other_pages_and_formats_are_added(result):
    result.run(settings(pages="1", formats=["txt", "json"]), reading(1))
    result.run(settings(pages="3", formats=["hocr", "json"]), reading(3))
    assert (result.document.settings.pages, result.document.settings.formats) == ("1,3", ["txt", "hocr", "json"])
    result.run(settings(pages="2"), reading(2))
    assert (result.document.settings.pages, result.document.summary.pages) == (None, {"ok": 3})
    assert (result.document.revision, result.left_for(settings())) == (3, [])


def test_each_page_counts_only_for_the_settings_that_read_it(result):
    result.run(settings("a"), reading(1), reading(2), reading(3))
    result.run(settings("b"), reading(1, model="b"), reading(2, "truncated", "The", "b"), reading(3, "failed", "", "b"))
    assert [page.model for page in result.pages] == ["b", "a", "a"]
    assert [result.left_for(settings(model)) for model in "abc"] == [[], [3], [1, 2, 3]]


def test_a_page_that_a_redo_added_was_not_read_by_the_first_model(result):
    result.run(settings(pages="1"), reading(1))
    result.redo(settings("b"), reading(2, model="b"))
    assert [result.left_for(settings(model)) for model in "ab"] == [[2, 3], [1, 3]]


def test_a_failure_that_a_redo_settled_is_not_read_again(result):
    result.run(settings(), reading(1, "failed"), reading(2, "failed"), reading(3))
    result.redo(settings("b"), reading(1, model="b"), reading(2, "failed", model="b"))
    assert result.left_for(settings()) == [2]


def test_only_five_losing_readings_are_stored_but_none_is_paid_for_twice(result):
    for budget in range(12):
        result.run(settings(max_tokens=budget), reading(1))
    others = result.pages[1].diagnostics["other_readings"]
    assert [other["diagnostics"]["redo_settings"]["max_tokens"] for other in others] == [6, 7, 8, 9, 10]
    assert all("other_readings" not in other["diagnostics"] for other in others)
    assert all(result.left_for(settings(max_tokens=budget)) == [2, 3] for budget in range(12))


@pytest.mark.parametrize(
    ("status", "wins"), [("ok", True), ("suspect", True), ("truncated", False), ("failed", False), ("not_read", False)]
)
def test_a_forced_reading_wins_unless_it_failed_or_was_cut_off(result, status, wins):
    result.run(settings(), reading())
    result.run(settings(), reading(1, status, "Less"), force=True, stop=CANCELLED)
    assert (result.pages[1].text, result.document.error) == ("Less" if wins else TEXT, None)
    assert result.document.status != "cancelled"


@pytest.mark.parametrize("force", [False, True])
def test_unverified_readings_do_not_clear_a_disputed_page(result, force):
    result.run(settings(), disputed())
    result.run(settings(verify="off"), reading(status="suspect", code="smudged"), force=force)
    result.run(settings(verify="off"), reading(), force=force)
    assert result.document.summary.reasons == {"number_differs": [1]}
    result.run(settings(verify="off"), reading(text=TEXT.replace("120", "720")), force=force)
    assert result.document.status == "complete"


@pytest.mark.parametrize(
    ("earlier", "status"),
    [({}, "suspect"), ({"text": TEXT.replace("120", "720")}, "ok"), ({"verification": FULL}, "ok")],
)
def test_verification_flags_an_unverified_page_that_has_the_disputed_text(result, earlier, status):
    result.run(settings(verify="off"), reading(**earlier))
    result.run(settings(verify="full"), disputed())
    assert result.pages[1].status == status


def test_merging_the_same_result_again_changes_nothing(result):
    cut, whole = reading(1, "truncated", "The"), reading(1)
    result.run(settings(), cut)
    result.run(settings("b"), whole)
    result.document.files = ["document.txt", "document.json"]
    before = result.document, result.pages[1]
    result.run(settings(), cut)
    result.run(settings("b"), whole)
    assert (result.document, result.pages[1]) == before


def test_a_refused_run_leaves_the_pages(result):
    result.run(settings(), reading())
    refusal = Reason(code="password_required", message="Give it.")
    new = assemble(DocumentFacts("id", "a.pdf", None, settings("b"), "hash", error=refusal), [])
    assert merge_run(result.document, result.pages, new, []) == result.document


@pytest.mark.parametrize("key", ["read_with", "other_readings", "redo_settings"])
@pytest.mark.parametrize("value", [7, [7], [{"diagnostics": 7}], {"model": 7}])
def test_diagnostics_of_an_unknown_form_lose_no_page(result, key, value):
    odd = reading()
    odd.diagnostics[key] = value
    result.run(settings(), odd)
    result.run(settings("b"), reading(1, "failed"))
    assert (result.pages[1].text, result.left_for(settings("b"))) == (TEXT, [1, 2, 3])
