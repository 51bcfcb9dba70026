"""The review app in Chromium, over a folder of results."""

import pytest
from playwright.sync_api import expect
from werkzeug.wrappers import Response

import pagefleet
from devstack.harness.browser import CHROMIUM, browser_page
from devstack.harness.commands import eventually
from devstack.loopback import LoopbackServer
from devstack.samples.doubtful import Sheet, disputed, misread, page_of, store
from pagefleet.cli.report import FileFilter, report_on_folder
from pagefleet.exports.report.links import REVIEW_PORT
from pagefleet.review.archive import Choices
from pagefleet.review.folder import FolderArchive
from pagefleet.run.reviewing import open_page
from tests.exports.test_review import HOSTILE, NAME, result
from tests.review.conftest import sample, serve
from tests.support.viewer import SIZES, is_visible_in

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
at_both_widths = pytest.mark.parametrize("size", SIZES, ids=lambda size: size["width"])
CLAIM = "The landlord claims 4,250 pounds, of which 250 are costs. The tenant did{} pay {} in time."
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with browser_page(loopback=True) as page:
        yield page.context.browser


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context(viewport=SIZES[0]) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        context.on(
            "request", lambda sent: sent.url.startswith(("http://127.0.0.1", "blob:", "file:")) or errors.append(sent)
        )
        context.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        context.on("dialog", lambda dialog: dialog.accept())
        yield context.new_page()
    assert errors == []


def shows(page, number, name="ruling.tif"):
    expect(page).to_have_title(f"{name}, page {number}: review")
    page.wait_for_selector(".sheet img")


def leaves(page, number):
    """Until the next page has arrived, `shows` would take the one that is being left for one that is opened again."""
    expect(page).not_to_have_title(f"ruling.tif, page {number}: review")


def pause(page, seconds=0):
    """Sets the page's clock, which stands still. An accept is ignored just after another."""
    page.clock.set_fixed_time(2_000_000_000 + seconds)


def open_at(page, app, number):
    page.goto(f"{app.address}#file=ruling.tif&page={number}")
    shows(page, number)


def saved_texts(results, number):
    eventually(lambda: open_page(results / "ruling.tif", number).page.review, 30)
    return [block.text for block in open_page(results / "ruling.tif", number).page.blocks]


@at_both_widths
def test_a_disputed_page_is_settled_with_one_key_for_each_doubt(page, app, results, size):
    page.set_viewport_size(size)
    open_at(page, app, 1)
    for _ in range(3):
        assert is_visible_in(page, "mark.current", ".text")
        assert is_visible_in(page, "rect.current", ".scan")
        page.keyboard.press("2")
    page.keyboard.type("2a")
    shows(page, 2, "1887/Zürich <b>.tif")
    table = "Series\tBoxes\tCost\nDeeds\t120\t960\nWills\t\t370"
    assert saved_texts(results, 1) == [CLAIM.format(" not", 260), table, "Costs are reserved", "The appeal is upheld."]
    expect(page.locator("#count")).to_have_text("4 to review, 1 done")
    eventually(lambda: (results / "ruling.tif/document.md").exists())
    assert "| Deeds | 120 | 960 |" in (results / "ruling.tif/document.md").read_text()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_pick_can_be_changed_and_follows_the_typing_before_it(page, app):
    open_at(page, app, 1)
    text = page.locator("article").first
    page.keyboard.type("22DD11")
    assert (text.inner_text(), page.inner_text("#accept")) == (CLAIM.format("", 250), "Accept")
    page.keyboard.type("DDe")
    page.keyboard.press("Control+Home")
    page.keyboard.type("250. ")
    page.keyboard.press("Escape")
    page.keyboard.type("22")
    assert text.inner_text() == "250. " + CLAIM.format(" not", 260)
    page.keyboard.type("uuu")
    assert text.inner_text() == CLAIM.format("", 250)


def test_invented_text_goes_with_its_space_and_comes_back_with_it(page, results):
    first = sample()[1][0].model_copy(deep=True)
    first.reasons = first.reasons[:1]
    first.reasons[0].disagreements[0].second_text = ""
    store(results, "ruling.tif", results.parent / "scan.tif", [first])
    with serve(FolderArchive(results, Choices())) as app:
        open_at(page, app, 1)
        page.keyboard.type("2")
        assert page.locator("article").first.text_content().endswith("did pay in time.")
        page.keyboard.type("D1")
        assert (page.locator("article").first.text_content(), page.inner_text("#accept")) == (
            CLAIM.format("", 250),
            "Accept",
        )


@pytest.mark.parametrize("keys", ["d22", "22D11D22"])
def test_picks_that_touch_each_other_do_not_swallow_one_another(page, results, keys):
    text = Sheet().paragraph(100, 150, "Pay 260 pounds today")
    number, lost = misread(text, 0, 1, "250"), misread(text, 0, 2, "")
    first = page_of(1, "suspect", 0.1, [text], disputed("number_differs", number), disputed("text_missing", lost))
    store(results, "ruling.tif", results.parent / "scan.tif", [first])
    with serve(FolderArchive(results, Choices())) as app:
        open_at(page, app, 1)
        page.keyboard.type(keys)
        assert page.text_content("article") == "Pay 260 pounds today"


def test_a_whole_table_is_edited_as_text_to_add_a_row(page, app, results):
    open_at(page, app, 1)
    page.click("td >> text=Deeds")
    page.keyboard.press("Shift+E")
    page.keyboard.press("Control+End")
    for key in ("Enter", "M", "Tab", "1", "Tab", "2", "Escape", "a", "a"):
        page.keyboard.press(key)
    assert saved_texts(results, 1)[1].endswith("Wills\t\t370\nM\t1\t2")


def test_a_read_only_app_offers_no_editing(page, results):
    archive = FolderArchive(results, Choices())
    archive.can_edit = False
    with serve(archive) as app:
        open_at(page, app, 1)
        page.keyboard.type("2ea")
        assert page.locator("#actions:visible, textarea, .draft, button.reading").count() == 0
        assert (page.inner_text("#message"), page.locator(".reading").count()) == ("This API key may only read.", 2)


def test_the_mouse_alone_edits_a_cell_removes_a_block_adds_text_and_saves(page, app, results):
    open_at(page, app, 1)
    page.click("button.reading >> nth=1")
    page.dblclick("td >> nth=7")
    page.keyboard.type("45")
    page.click("text=The appeal is upheld.")
    page.click("#actions >> text=Remove")
    page.click("#zoom")
    page.click("text=The landlord")
    page.click("#actions >> text=Add text")
    page.eval_on_selector(".scan", "pane => pane.scrollTop = 0")
    sheet = page.locator(".sheet").bounding_box()
    page.mouse.move(sheet["x"] + 50, sheet["y"] + 10)
    page.mouse.down()
    page.mouse.move(sheet["x"] + 200, sheet["y"] + 40, steps=2)
    page.mouse.up()
    page.keyboard.type("Heading")
    page.click("#accept")
    assert "differ at 3 more places" in page.inner_text("#message")
    page.click("#accept")
    texts = saved_texts(results, 1)
    assert (texts[0], texts[1], texts[2][-12:], texts[3]) == (
        "Heading",
        CLAIM.format(" not", 250),
        "Wills\t45\t370",
        "",
    )
    scale = 1200 / sheet["width"]
    box = open_page(results / "ruling.tif", 1).page.blocks[0].bbox
    assert box == pytest.approx([50 * scale, 10 * scale, 200 * scale, 40 * scale], abs=2)


def test_a_reload_in_the_middle_of_a_word_loses_nothing_and_other_pages_point_to_the_draft(page, app, results):
    open_at(page, app, 2)
    page.keyboard.type("erows")
    page.reload()
    shows(page, 2)
    assert page.inner_text("article.draft") == "Clause 1 is two rows long."
    page.keyboard.press("k")
    leaves(page, 2)
    expect(page.locator("#unsaved")).to_have_text("Not saved: ruling.tif, page 2. ")
    page.click("#unsaved a")
    shows(page, 2)
    page.keyboard.press("a")
    assert saved_texts(results, 2)[0] == "Clause 1 is two rows long."
    expect(page.locator("#unsaved")).to_be_hidden()


def test_a_save_that_fails_keeps_the_draft_until_the_app_is_started_again(page, results):
    with serve(FolderArchive(results, Choices())) as app:
        open_at(page, app, 2)
        page.keyboard.type("erows")
        page.keyboard.press("Escape")
    page.route("**/api/review?*", lambda route: route.abort(), times=1)  # A connection may outlive its server.
    page.keyboard.press("a")
    expect(page.locator("#unsaved")).to_contain_text("ruling.tif, page 2: pagefleet review does not answer.")
    with serve(FolderArchive(results, Choices()), int(app.base.rpartition(":")[2])) as again:
        page.goto(again.address)
        page.click("#unsaved a")
        shows(page, 2)
        page.keyboard.press("a")
        assert saved_texts(results, 2)[0] == "Clause 1 is two rows long."


def test_a_save_whose_answer_was_lost_is_not_made_twice(page, app, results):
    open_at(page, app, 1)
    page.route("**/api/review?*", lambda route: (route.fetch(), route.abort()))
    page.keyboard.type("2222a")
    leaves(page, 1)
    page.click("#unsaved a")
    shows(page, 1)
    expect(page.locator("#unsaved")).to_be_hidden()
    assert (page.inner_text("#accept"), len(saved_texts(results, 1))) == ("Accept", 4)


@pytest.mark.parametrize(("choice", "kept"), [("Keep mine", "Clause 1 is two rows long."), ("Take theirs", "Theirs")])
def test_after_a_conflict_both_texts_are_shown_and_the_other_edits_follow_their_blocks(
    page, app, results, choice, kept
):
    open_at(page, app, 2)
    page.keyboard.type("erows")
    page.keyboard.press("Tab")
    page.keyboard.type("My ")
    page.keyboard.press("Escape")
    pagefleet.correct(results / "ruling.tif", 2, "Theirs", block=1, by="second reviewer")
    pagefleet.correct(results / "ruling.tif", 2, "Title", block=1, add=True, by="second reviewer")
    page.keyboard.press("a")
    leaves(page, 2)
    expect(page.locator("#unsaved")).to_contain_text("Someone else has changed the page.")
    page.click("#unsaved a")
    shows(page, 2)
    pause(page)
    page.keyboard.press("a")
    assert page.inner_text("#message").startswith("second reviewer has changed text")
    assert page.inner_text("article.draft:has(.conflict)").startswith("Clause 1 is two rows long.")
    assert page.inner_text(".conflict bdi") == "Theirs"
    page.click(f"text={choice}")
    page.keyboard.press("a")
    eventually(lambda: saved_texts(results, 2)[:3] == ["Title", kept, "My Clause 2 is two lines long."], 60)


def test_a_failed_or_cut_off_page_needs_a_second_press_and_a_held_or_doubled_key_accepts_nothing(page, app, results):
    page.goto(app.address)
    shows(page, 4)
    page.keyboard.type("tNobody read this.")
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    assert "could not be read" in page.inner_text("#message")
    pause(page)
    page.keyboard.press("a")
    shows(page, 3)
    page.keyboard.type("aa")
    assert page.inner_text("#message") == ""
    pause(page, 1)
    for _ in range(4):
        page.keyboard.down("a")
    assert "was cut off" in page.inner_text("#message")
    assert saved_texts(results, 4) == ["Nobody read this."]
    assert open_page(results / "ruling.tif", 3).page.status == "truncated"


def test_a_review_shows_what_it_changed_and_can_be_withdrawn(page, app, results):
    open_at(page, app, 1)
    page.keyboard.type("2222a")
    shows(page, 2, "1887/Zürich <b>.tif")
    page.keyboard.press("k")
    shows(page, 1)
    assert page.inner_text(".reviewed p").startswith("Corrected by first reviewer on ")
    assert page.locator(".text .edited").count() == 3
    page.click(".reviewed summary")
    page.click("li:has(del:text('980')) >> text=Withdraw")
    expect(page.locator("td").nth(5)).to_have_text("980")
    page.keyboard.press("w")
    expect(page.locator("h2 .badge")).to_have_text("suspect")
    expect(page.locator("#count")).to_have_text("5 to review, 0 done")


def test_the_filters_survive_back_and_the_queue_ends(page, app):
    page.goto(app.address)
    shows(page, 4)
    page.select_option("#reason", label="2: A blot, a smear or a blur lies among the lines of text.")
    shows(page, 2, "1887/Zürich <b>.tif")
    page.fill("#name", "RULING")
    shows(page, 2)
    page.go_back()
    shows(page, 2, "1887/Zürich <b>.tif")
    assert (page.input_value("#name"), page.input_value("#reason"), page.locator("#pages li").count()) == (
        "",
        "smudged",
        2,
    )
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    shows(page, 2)
    pause(page)
    page.keyboard.press("a")
    expect(page.locator(".note")).to_have_text("No page is left with these filters.")
    expect(page.locator("#count")).to_have_text("0 to review, 2 done")


def test_a_long_queue_loads_more_rows_as_they_are_reached(page, results):
    failed = sample()[1][3]
    store(
        results,
        "ruling.tif",
        results.parent / "scan.tif",
        [failed.model_copy(update={"page": n}) for n in range(1, 251)],
    )
    with serve(FolderArchive(results, Choices())) as app:
        page.goto(app.address)
        expect(page.locator("#pages li")).to_have_count(100)
        page.eval_on_selector("#pages li:last-child a", "link => link.click()")
        expect(page).to_have_title("ruling.tif, page 100: review")
        page.keyboard.press("j")
        expect(page).to_have_title("ruling.tif, page 101: review")
        expect(page.locator(".no-scan")).to_contain_text("The scan cannot be shown.")


def test_a_redo_runs_in_the_background_and_its_failure_is_explained(page, app):
    open_at(page, app, 3)
    page.keyboard.press("r")
    page.select_option("#redo select", "surya")
    page.click("#redo >> text=Read again")
    page.keyboard.press("j")
    shows(page, 1)
    expect(page.locator("#message")).to_contain_text("ruling.tif, page 3 was not read again.")
    assert "--server" in page.inner_text("#message")


def test_a_models_markup_a_name_and_typed_markup_stay_text(page, results):
    (results / "ruling.tif/document.json").write_text(
        result().model_dump_json().replace('"sha256":null', '"sha256":"a"')
    )
    with serve(FolderArchive(results, Choices())) as app:
        page.goto(f"{app.address}#document={(results / 'ruling.tif').as_uri()}&page=1")
        expect(page).to_have_title(f"{NAME}, page 1: review")
        page.keyboard.press("e")
        page.fill("textarea", HOSTILE)
        page.keyboard.press("Escape")
        page.keyboard.type("aa")
        expect(page).not_to_have_title(f"{NAME}, page 1: review")
        page.go_back()
        expect(page.locator("article.edited")).to_have_text(HOSTILE)
        assert page.locator("body :is(iframe, meta, [onclick], [onerror], [onload])").count() == 0
        assert page.evaluate("window.hit") is None


def test_another_site_can_neither_call_the_app_nor_frame_it(page, app, results):
    open_at(page, app, 2)
    other = LoopbackServer(lambda _: Response("<p>Another site</p>", mimetype="text/html"))
    try:
        page.goto(other.url)
        query = f"document={(results / 'ruling.tif').as_uri()}&page=2"
        attempts = """async ([base, query]) => {
            const body = JSON.stringify({changes: [{action: "accept"}]});
            await fetch(`${base}/api/review?${query}`, {method: "POST", body, mode: "no-cors"}).catch(() => {});
            return fetch(`${base}/api/page?${query}`).then(() => "read", () => "refused");
        }"""
        assert page.evaluate(attempts, [app.base, query]) == "refused"
    finally:
        other.close()
    assert open_page(results / "ruling.tif", 2).page.review is None
    assert "frame-ancestors 'none'" in app.http.get(app.base).headers["content-security-policy"]


@at_both_widths
def test_a_reports_links_open_their_page_in_the_app(page, app, results, size):
    page.set_viewport_size(size)
    page.goto(app.address)
    shows(page, 4)
    report_on_folder(results, FileFilter("", None, None), results.parent / "report")
    page.goto((results.parent / "report/report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.goto(
        page.get_attribute("a:text('Review') >> nth=3", "href").replace(f"http://127.0.0.1:{REVIEW_PORT}", app.base)
    )
    shows(page, 2, "1887/Zürich <b>.tif")
