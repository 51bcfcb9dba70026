"""Looking at the viewer that document.html and the review app share."""

SIZES = [{"width": 1366, "height": 680}, {"width": 683, "height": 680}]
"""A laptop's browser window, and half of one."""


def settle(page):
    """Scroll events arrive with the next frame."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def is_visible_in(page, selector, pane):
    """Whether the element's centre is inside that pane of the page that is shown, and inside the window."""
    inner, outer = (page.locator(f"section:not([hidden]) {one}").bounding_box() for one in (selector, pane))
    x, y = inner["x"] + inner["width"] / 2, inner["y"] + inner["height"] / 2
    bottom = min(outer["y"] + outer["height"], page.viewport_size["height"])
    return outer["x"] <= x <= outer["x"] + outer["width"] and outer["y"] <= y <= bottom


def zoom_of(page):
    return page.eval_on_selector("section:not([hidden]) .sheet", "one => one.offsetWidth / one.parentNode.clientWidth")
