"""What surrounds a page in both document.html and the app: the zoom buttons, the bar of doubts, and the help."""

from collections.abc import Sequence
from importlib.resources import files

SCRIPTS = ("dom.js", "scan.js", "viewer.js", "frame.js")
Keys = Sequence[tuple[str, str]]
_KEYS = (
    ("j k", "Next or previous page"),
    ("d D", "Next or previous doubt"),
    ("n p", "Next or previous block or cell"),
    ("↓ ↑ → ←", "The same, and by row and column in a table. With Shift, pan the scan"),
    ("+ -", "Zoom in or out. So does Ctrl with the wheel, or a pinch. Drag the scan to pan it"),
    ("z", "Zoom to the selection, and back"),
    ("0 f", "Fit the scan's width, or the whole page"),
    ("h", "Hide or show the marks on the scan"),
    ("v", "Put the scan beside or above the text"),
    ("l", "Hide or show the list of pages"),
)
_LEGEND = """<p class="legend">Marks: <mark>flagged</mark> <mark class="minor">low confidence</mark>
<span class="edited">corrected</span></p>"""


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def button(key: str, label: str, title: str = "") -> str:
    """A button that does what its key does."""
    if title:
        return f'<button data-key="{key}" title="{title} ({key})" aria-label="{title}">{label}</button>'
    return f'<button data-key="{key}">{label} <kbd>{key}</kbd></button>'


def header(title: str) -> str:
    return f"""<header>{button("l", "☰", "List of pages")}<h1><bdi id="title">{title}</bdi></h1>
<span class="group">{button("k", "‹", "Previous page")}{button("j", "›", "Next page")}</span>
<label>Page <input id="go" inputmode="numeric" autocomplete="off"></label>
<span class="group">{button("-", "−", "Zoom out")}<button data-key="0" id="zoom" title="Fit the width (0)">100%</button>
{button("+", "+", "Zoom in")}{button("z", "Focus", "Zoom to the selection")}</span>
{button("?", "?", "Keys")}</header>"""


def footer(actions: str = "", keys: Keys = ()) -> str:
    rows = "".join(
        f"<tr><th>{' '.join(f'<kbd>{key}</kbd>' for key in names.split())}</th><td>{meaning}</td></tr>"
        for names, meaning in (*keys, *_KEYS, ("g", "Go to a page of this document"))
    )
    return f"""<footer><p id="message" role="status"></p><div id="doubt" hidden>
<span class="group">{button("D", "‹", "Previous doubt")}{button("d", "›", "Next doubt")}</span>
<p id="doubt-note"></p><div id="readings"></div></div><div class="last">{actions}{_LEGEND}</div></footer>
<dialog id="help"><form method="dialog"><h2>Keys <button>Close</button></h2></form><table>{rows}</table>
{_LEGEND}</dialog>"""
