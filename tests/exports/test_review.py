import re

import pytest

from devstack.harness.browser import CHROMIUM, browser_page
from devstack.samples.files import pdf, text_page
from pagefleet import Reason
from pagefleet.exports.review import thumbnails
from pagefleet.schemas.reasons import Disagreement
from tests.support.results import block, exported, page_of, result_of

HOSTILE = (
    '<p onclick="window.hit=1" style="position:fixed">Plain words</p>'
    '<img src="http://127.0.0.1:9/a" onerror="window.hit=1">'
    '<a href="javascript:window.hit=1">link</a><iframe src="http://127.0.0.1:9/b"></iframe></article></main>'
    '<svg onload="window.hit=1"></svg><meta http-equiv="refresh" content="0;url=http://127.0.0.1:9/c">'
)
NAME = "</title><script>window.hit=1</script>.pdf"
SOURCE = pdf(*(text_page(f"Page {number}") for number in range(4)))


def result():
    attempt = {"kind": "page", "finish_reason": "length", "tokens": 64, "max_tokens": 64, "prompt_tokens": 900}
    cut = {"model_attempts": [attempt], "cap": 64, "context_tokens": 9000, "served_context_tokens": 9500}
    warning = Reason(code="smudged", message=f"A blot {NAME}", places=[(100, 300, 200, 350)])
    readings = [
        Disagreement(place=(100, 300, 200, 350), model_text=HOSTILE, second_text=NAME),
        Disagreement(place=(100, 310, 200, 360), model_text="", second_text="Costs are reserved"),
    ]
    missing = Reason(code="text_missing", message="Text is missing.", disagreements=readings)
    verified = {"risk": 0.0512, "verification": {"mode": NAME, "coverage": 0.996}}
    pages = [
        page_of(block(HOSTILE), block("<script>window.hit=1</script>"), model=NAME),
        page_of(
            block("First"),
            block("Second", bbox=(100, 300, 700, 400)),
            number=2,
            status="suspect",
            reasons=[warning, missing],
            **verified,
        ),
        page_of(block("Cut o"), number=3, status="truncated", diagnostics=cut),
        page_of(number=4, status="failed", diagnostics={"model_attempts": [7]}),
    ]
    return result_of(*pages, name=NAME, formats=["html"])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    path = tmp_path_factory.mktemp("review") / "document.html"
    path.write_bytes(exported(result(), SOURCE)["document.html"])
    with browser_page() as page:
        seen = []
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or seen.append(request.url))
        page.on("console", lambda message: seen.append(message.text))
        page.on("pageerror", seen.append)
        yield page, path.as_uri(), seen


@pytest.fixture
def page(browser):
    page, address, seen = browser
    page.goto("about:blank")
    page.goto(address)
    yield page
    assert seen == []


def shown(page):
    return page.eval_on_selector_all("section:not([hidden])", "all => all.map(one => one.id)")


def test_the_worst_pages_come_first_with_their_scans_reasons_and_attempts(page):
    assert shown(page) == ["page-4", "page-3", "page-2", "page-1"]
    assert "The whole page was cut off after 64" in page.text_content("#page-3 details[open]")
    assert page.eval_on_selector("#page-4 img", "async scan => { await scan.decode(); return scan.naturalWidth }") > 500
    assert page.locator("#page-2 article.warning").all_text_contents() == ["Second"]
    assert page.locator("#page-2 rect.warning").count() == 2


def test_a_page_shows_its_risk_its_verification_and_both_readings(page):
    assert page.locator(".risk").all_text_contents() == [
        "risk 100%, guessed from its status",
        "risk 50%, guessed from its status",
        "risk 5.1%",
    ]
    assert page.locator(".verification").all_text_contents() == [
        f"A second reader ran a {NAME} check, and could judge 99% of the text."
    ]
    assert page.locator(".readings td").all_text_contents() == [HOSTILE, NAME, "nothing", "Costs are reserved"]
    assert page.locator(".readings td *").count() == 0


def test_flagged_pages_come_first_and_then_risk_status_and_number_decide():
    kinds = [("ok", 0), ("ok", 0.4), ("suspect", 0.001), ("truncated", 0.2), ("suspect", 0.9), ("suspect", 0.2)]
    kinds += [("suspect", 0.2), ("truncated", 0.2), ("suspect", None), ("blank", None)]
    pages = [page_of(number=number, status=status, risk=risk) for number, (status, risk) in enumerate(kinds, 1)]
    html = exported(result_of(*pages, formats=["html"]), SOURCE)["document.html"].decode()
    assert [*map(int, re.findall(r'id="page-(\d+)"', html))] == [5, 4, 8, 6, 7, 9, 3, 2, 1, 10]


def test_a_served_models_page_says_if_nothing_checked_it():
    document = result_of(page_of(block("Text")), formats=["html"])
    document.settings.verify = "off"
    assert b"No second reader checked this page." in exported(document, SOURCE)["document.html"]


def test_pointing_at_a_block_highlights_its_box_and_the_other_way_round(page):
    page.hover("#page-2 article >> text=Second")
    assert page.get_attribute("rect.highlighted", "y") == "300"
    page.hover("#page-2 rect[data-block='0']")
    assert page.locator("article.highlighted").all_text_contents() == ["First"]


def test_the_filter_and_the_keys(page):
    page.uncheck("nav input[value=truncated]")
    assert shown(page) == ["page-4", "page-2", "page-1"]
    for key, focused in [("j", "page-2"), ("j", "page-1"), ("k", "page-2")]:
        page.keyboard.press(key)
        assert page.evaluate("document.activeElement.id") == focused
    page.keyboard.type("nn")
    assert page.locator("article.highlighted").all_text_contents() == ["Second"]
    page.keyboard.type("g3\n")
    assert page.evaluate("document.activeElement.id") == "page-3"


def test_a_models_markup_and_a_files_name_stay_text(page):
    page.click("text=Plain words")
    assert page.evaluate("window.hit") is None
    assert page.title() == f"{NAME}: review"
    assert page.locator("article :is(a, img, iframe, svg, script, meta, [style], [onclick])").count() == 0
    assert page.locator("main #page-1 article").count() == 2


def test_the_budget_for_scans_goes_to_the_worst_pages(monkeypatch):
    monkeypatch.setattr(thumbnails, "_BUDGET_BYTES", 1)
    document = result()
    html = exported(document, SOURCE)["document.html"].decode()
    assert (html.count("<img "), "Scan of page 4" in html) == (1, True)
    assert "3 least suspect pages" in document.export_notes["html"].message
