"""The app's one HTML page. It holds nothing from the archive: its scripts fetch that."""

from pagefleet.exports.review.frame import button, footer, header

_KEYS = (
    ("a", "Save the changes, accept the page and go to the next"),
    ("1 2", "Take the model's or the second reader's reading"),
    ("e Enter", "Edit the block or cell. So does a double click. Esc ends, and Tab goes on to the next"),
    ("E", "Edit a whole table as text, with tabs between its cells"),
    ("t", "Add text that was missed"),
    ("x", "Remove the text of the block or cell"),
    ("u", "Undo the last change that is not saved"),
    ("w", "Withdraw the page's saved review"),
    ("r", "Read the page again"),
    ("/", "Filter by name"),
)
_ACTIONS = f"""<span id="actions" hidden>{button("a", '<span id="accept">Accept</span>')}{button("j", "Skip")}
{button("e", "Edit")}{button("t", "Add text")}{button("x", "Remove")}
{button("u", "Undo")}{button("r", "Read again")}</span>
<p id="unsaved" role="alert" hidden></p><p id="warnings" role="alert" hidden></p>"""

SHELL = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>pagefleet review</title><link rel="icon" href="data:,">
<link rel="stylesheet" href="/viewer.css"><link rel="stylesheet" href="/static/app.css">
<script defer src="/viewer.js"></script><script type="module" src="/static/app.js"></script></head><body>
{header("pagefleet review")}
<aside><div class="filters"><p id="count"></p><progress id="progress" aria-label="Pages done"></progress>
<input id="name" type="search" placeholder="File name (/)" aria-label="Filter by file name" autocomplete="off">
<select id="reason" aria-label="Filter by reason" autocomplete="off"></select>
<select id="show" aria-label="Which pages to list" autocomplete="off">
<option value="">To review, worst first</option><option value="done">Done</option></select>
<p id="indexing" role="status" hidden></p>
<details id="problems" hidden><summary></summary><ul></ul></details></div><ol id="pages"></ol></aside>
<main></main>
{footer(_ACTIONS, _KEYS)}
<dialog id="redo"><form method="dialog"><h2>Read this page again</h2>
<p>The better of the two readings is kept, and so is every correction. You can go on to other pages meanwhile.</p>
<label>Model <select name="model"></select></label>
<label>Most tokens <input name="max_tokens" type="number" min="0" placeholder="As before"></label>
<p><button value="start">Read again</button> <button formnovalidate>Cancel</button></p></form></dialog>
</body></html>
"""
