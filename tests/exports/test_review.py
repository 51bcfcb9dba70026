import re

import pytest

from devstack.harness.browser import CHROMIUM, browser_page
from devstack.samples.doubtful import ruling
from devstack.samples.files import pdf, text_page
from pagefleet import Reason
from pagefleet.documents import sandboxed
from pagefleet.exports.review import thumbnails
from pagefleet.schemas.reasons import Disagreement
from tests.support.results import block, exported, page_of, result_of
from tests.support.viewer import SIZES, is_visible_in, settle, zoom_of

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
    sandboxed._opener.end()  # One that a simulated deployment started has lost its temporary folder.
    folder, (scan, pages) = tmp_path_factory.mktemp("review"), ruling()
    (folder / "hostile.html").write_bytes(exported(result(), SOURCE)["document.html"])
    (folder / "ruling.html").write_bytes(exported(result_of(*pages, formats=["html"]), scan)["document.html"])
    with browser_page() as page:
        seen = []
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or seen.append(request.url))
        page.on("console", lambda message: seen.append(message.text))
        page.on("pageerror", lambda error: seen.append(error))
        yield page, folder.as_uri(), seen


@pytest.fixture
def visit(browser):
    page, folder, seen = browser

    def visit(address, size=SIZES[0]):
        page.goto("about:blank")
        page.set_viewport_size(size)
        page.goto(f"{folder}/{address}")
        return page

    seen.clear()
    yield visit
    assert seen == []


at_both_widths = pytest.mark.parametrize("size", SIZES, ids=lambda size: size["width"])


def shown(page):
    (name,) = page.eval_on_selector_all("section:not([hidden])", "all => all.map(one => one.id)")
    return int(name.removeprefix("page-"))


def listed(page):
    return [int(text.split()[1]) for text in page.locator("#pages li:not([hidden]) b").all_text_contents()]


def test_the_worst_pages_come_first_with_their_scans_reasons_and_attempts(visit):
    page = visit("hostile.html")
    assert (listed(page), shown(page)) == ([4, 3, 2, 1], 4)
    assert page.eval_on_selector("#page-4 img", "async scan => { await scan.decode(); return scan.naturalWidth }") > 500
    page.keyboard.press("j")
    page.click("#page-3 summary")
    assert "The whole page was cut off after 64" in page.inner_text("#page-3")
    assert page.is_visible("#page-3 .cut")


def test_a_page_shows_its_risk_its_verification_and_both_readings(visit):
    page = visit("hostile.html#page-2")
    assert page.locator("h2 .risk").all_text_contents() == [
        "risk 100%, guessed from its status",
        "risk 50%, guessed from its status",
        "risk 5.1%",
    ]
    assert page.inner_text(".verification") == f"A second reader ran a {NAME} check, and could judge 99% of the text."
    readings = []
    for _ in range(3):
        readings += page.locator(".reading bdi").all_text_contents()
        page.keyboard.press("d")
    assert sorted(readings) == sorted([HOSTILE, NAME, "nothing", "Costs are reserved"])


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


def test_doubtful_words_are_marked_in_the_text_and_on_the_scan_and_the_marks_have_a_legend(visit):
    page = visit("ruling.html#page-1")
    marked = "all => all.map(one => one.previousSibling?.data.slice(-4) + '|' + one.textContent)"
    assert page.eval_on_selector_all("#page-1 mark", marked) == [" did|", "pay |250", "|980"]
    assert page.locator("#page-1 rect.doubt").count() == 4
    assert page.inner_text("footer .legend mark >> nth=0") == "flagged"
    page.keyboard.type("jkjk")
    assert page.locator("#page-1 mark").count() == 3


def test_pointing_at_a_block_or_a_cell_shows_its_box_and_the_other_way_round(visit):
    page = visit("ruling.html#page-1")
    page.hover("#page-1 td >> text=Deeds")
    assert float(page.get_attribute("rect.pointed", "y")) == pytest.approx(436, abs=5)
    box = page.locator("rect.doubt").first.bounding_box()
    page.mouse.move(box["x"] - 30, box["y"] + 3)
    assert page.inner_text(".text .pointed").startswith("The landlord")


@at_both_widths
def test_every_block_can_be_seen_together_with_its_box(visit, size):
    page = visit("ruling.html#page-2", size)
    for number in range(2, 41):
        page.keyboard.press("n")
        assert page.inner_text("article.selected").startswith(f"Clause {number} ")
        assert is_visible_in(page, "article.selected", ".text")
        assert is_visible_in(page, "rect.selected", ".scan")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@at_both_widths
def test_each_pane_scrolls_the_other_to_the_same_place_and_keeps_to_its_column(visit, size):
    page = visit("ruling.html#page-2", size)
    for pane, share, clause in ((".text", 0.45, 19), (".text", 0.55, 23), (".scan", 1, 40), (".scan", 0, 21)):
        page.eval_on_selector(
            f"#page-2 {pane}", f"one => one.scrollTop = {share} * (one.scrollHeight - one.clientHeight)"
        )
        settle(page)
        assert is_visible_in(page, f"article >> nth={clause - 1}", ".text")
        assert is_visible_in(page, f"rect.block >> nth={clause - 1}", ".scan")


@at_both_widths
def test_the_scan_zooms_to_one_cell_and_pans(visit, size):
    page = visit("ruling.html#page-1", size)
    page.click("td >> text=Deeds")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("z")
    assert (page.inner_text("td.selected"), shown(page)) == ("120", 1)
    assert is_visible_in(page, "rect.selected", ".scan")
    before = page.locator("rect.selected").bounding_box()
    assert before["height"] > 100
    page.mouse.move(before["x"] + 60, before["y"] + 50)
    page.mouse.down()
    page.mouse.move(before["x"] + 20, before["y"] + 30, steps=2)
    page.mouse.up()
    after = page.locator("rect.selected").bounding_box()
    assert (after["x"], after["y"]) == pytest.approx((before["x"] - 40, before["y"] - 20), abs=1)
    page.keyboard.type("0++")
    assert zoom_of(page) == pytest.approx(1.96, abs=0.01)


def test_the_wheel_with_ctrl_zooms_around_the_pointer(visit):
    page = visit("ruling.html#page-2")
    page.keyboard.press("+")
    before = page.locator("rect.block >> nth=2").bounding_box()
    page.mouse.move(before["x"], before["y"])
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    settle(page)
    after = page.locator("rect.block >> nth=2").bounding_box()
    assert after["width"] > 1.2 * before["width"]
    assert (after["x"], after["y"]) == pytest.approx((before["x"], before["y"]), abs=2)


@at_both_widths
def test_the_keys_and_the_page_box_work_again_and_again(visit, size):
    page = visit("ruling.html", size)
    for keys, number in [("j", 3), ("j", 1), ("k", 3), ("g5\n", 5), ("k", 2), ("g5\n", 5), ("g 03\n", 3), ("g9\n", 3)]:
        page.keyboard.type(keys)
        assert (shown(page), page.input_value("#go")) == (number, str(number))
    assert page.inner_text("#message") == "Page 9 is not in this result."


def test_the_filters_the_list_and_the_page_agree_after_back(visit):
    page = visit("ruling.html")
    page.uncheck("nav input[value=truncated]")
    page.keyboard.type("jj")
    assert (listed(page), shown(page)) == ([4, 1, 2, 5], 2)
    page.go_back()
    page.wait_for_selector("#page-1:not([hidden])")
    page.goto(page.url.replace("ruling", "hostile"))
    page.go_back()
    assert (3 in listed(page), shown(page)) == (page.is_checked("nav input[value=truncated]"), 1)


def test_a_link_to_text_on_another_page_shows_that_page(visit):
    """The browser's search reveals hidden text in the same way."""
    page = visit("ruling.html#:~:text=All%20is%20well")
    page.wait_for_selector("#page-5:not([hidden])")
    assert shown(page) == 5


def test_a_models_markup_and_a_files_name_stay_text(visit):
    page = visit("hostile.html#page-1")
    page.click("#page-1 >> text=Plain words")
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
