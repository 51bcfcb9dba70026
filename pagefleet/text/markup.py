"""Plain text from a block's HTML."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser

_LINE_TAGS = {"br", "caption", "div", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "p", "pre", "table", "tr"}
_CELL_TAGS = {"td", "th"}


class _TextReader(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._cells_in_row: int | None = None
        self._in_cell = False
        self._preformatted = False
        self.feed(with_maths_escaped(html))
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "tr":
            self._cells_in_row, self._in_cell = 0, False
        if tag in _CELL_TAGS and self._cells_in_row is not None:
            self.pieces.append("\t" if self._cells_in_row else "")
            self._cells_in_row, self._in_cell = self._cells_in_row + 1, True
        elif tag == "input":
            ticked = "[x] " if "checked" in values else "[ ] "
            self._add(ticked if values.get("type") in ("checkbox", "radio") else values.get("value") or "")
        elif tag in _LINE_TAGS:
            self._break_line()
        self._preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if tag in _CELL_TAGS or tag in ("tr", "table"):
            self._in_cell = False
        if tag in _LINE_TAGS:
            self._break_line()
        self._preformatted &= tag != "pre"

    def handle_data(self, data: str) -> None:
        self._add(data if self._preformatted else re.sub(r"[ \t\r\n\f]+", " ", data))

    def _break_line(self) -> None:
        self._add(" " if self._in_cell else "\n")

    def _add(self, text: str) -> None:
        if not self._preformatted and (not self.pieces or self.pieces[-1][-1:] in "\n\t "):
            text = text.lstrip(" ")
        if text:
            self.pieces.append(text)


def with_maths_escaped(html: str) -> str:
    """Models do not escape a formula's <, and a parser would take "a<b" for the start of a tag."""
    return re.sub(r"(<math\b[^<>]*>)(.*?)(?=</math>|<math\b|\Z)", _escape_formula, html, flags=re.DOTALL)


def _escape_formula(formula: re.Match[str]) -> str:
    is_closed = formula.string.startswith("</math>", formula.end())
    return formula[1] + formula[2].replace("<", "&lt;") if is_closed else formula[0]


def html_to_text(html: str) -> str:
    """One line for each paragraph, list item or table row, with tabs between cells."""
    lines = "".join(_TextReader(html).pieces).replace(" \t", "\t").split("\n")
    return "\n".join(line.rstrip() for line in lines if line.strip())


def without_unfinished_tag(html: str) -> str:
    """A reply that was cut off may end inside a tag or an entity, which a parser would take for text."""
    entity = r"|&#?[a-z0-9]{0,6}" if "<" in html else ""  # Complete markup ends with a tag, not an entity.
    return re.sub(rf"(<(/?[A-Za-z][^<>]*|/)?{entity})\Z", "", html)


def leaves_an_element_open(html: str) -> bool:
    """True of a reply that stopped early. Closing an element also closes those inside it."""
    open_tags: list[str] = []
    for closes, name, empty in re.findall(r"<(/?)([A-Za-z]\w*)[^<>]*?(/?)>", html):
        if closes and name in open_tags:
            del open_tags[len(open_tags) - 1 - open_tags[::-1].index(name) :]
        elif not (closes or empty or name in ("br", "hr", "img", "input", "col")):
            open_tags.append(name)
    return bool(open_tags)


def top_level_divs(html: str) -> Iterator[tuple[slice, bool]]:
    """The span of each outermost div and of whatever lies between them, and whether it is a closed div."""
    start = depth = 0
    for tag in re.finditer(r"<(/?)div\b[^<>]*>", html, re.IGNORECASE):
        if not tag[1]:
            if depth == 0:
                yield slice(start, tag.start()), False
                start = tag.start()
            depth += 1
        elif depth > 0:
            depth -= 1
            if depth == 0:
                yield slice(start, tag.end()), True
                start = tag.end()
    yield slice(start, len(html)), False


def ends_inside_a_table(markup: str) -> bool:
    return markup.rfind("<table") > markup.rfind("</table>")


def with_deletions(html: str) -> str:
    """A block's HTML with the notation of its strikes turned into elements, which the exports understand."""
    return re.sub(r"~~([^~<>]+)~~", r"<del>\1</del>", html)
