"""Markdown. A page's text is escaped so that it cannot become markup, and each flagged page begins with a notice."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile

from lxml.html import HtmlElement

from pagefleet.exports.html_tree import grid_of, parse, text_of
from pagefleet.exports.inputs import blocks_of
from pagefleet.exports.pictures import pictures_of
from pagefleet.schemas.results import MARGIN_LABELS, PICTURE_LABELS, Block, PageResult

_INLINE_SYNTAX = re.compile(r"[\\`*_\[\]<>|~$]|&(?=#?\w+;)")
_LINE_SYNTAX = re.compile(r"^([ \t]*)([#+=-])", re.MULTILINE)
_LIST_NUMBER = re.compile(r"^([ \t]*\d+)([.)])(?=\s|$)", re.MULTILINE)
_ITEM_NUMBER = re.compile(r"(\d{1,9})\\?([.)]) +")
_FOOTNOTE_MARKER = re.compile(r"\(?(\d{1,3}(?!\d)|[*†‡]+)[.)]?\s*")
_SUPERSCRIPT_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_TAKES_A_POWER = re.compile(r"(\b10|\b[ckd]?m|\bft)$")
_RAISED_DIGITS = re.compile(r"(?<!\b10)(?<!\bm)(?<!\b[ckd]m)(?<!\bft)(?<![⁰¹²³⁴⁵⁶⁷⁸⁹])[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# Next to a footnote reference, these would turn it into an image, a link or a definition.
_NEXT_TO_REFERENCE = re.compile(r"(?=!\[\^p\d)|(?<=\d\])(?=[(:])")
_EMPHASIS = {"b": "**", "strong": "**", "i": "*", "em": "*"}
_FIGURE = re.compile(r"(?!(1[5-9]|20)\d\d$)[\W\d]*\d[\W\d]*")  # A year may head a column.
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCK_TAGS = {"p", "div", "ul", "ol", "li", "table", "pre", "hr", "blockquote", *_HEADINGS}


class TableMarkdown(str):
    header_length: int
    """The characters of its header rows and of the delimiter row, with their line breaks. 0 without other rows."""


def page_markdown(page: PageResult, files: Collection[str] = ()) -> str:
    """A picture is linked if its figure is among the result's `files`."""
    blocks = blocks_of(page)
    replacements = {
        picture.index: linked_picture(blocks[picture.index], picture.caption, picture.name)
        for picture in (pictures_of(page) if files else ())
        if picture.name in files
    }
    # Headers and footers are left out, unless the page has nothing else.
    if any(block.label not in MARGIN_LABELS for block in blocks):
        replacements |= {index: "" for index, block in enumerate(blocks) if block.label in MARGIN_LABELS}
    return "\n\n".join(filter(None, (f"<!-- page {page.page} -->", blocks_markdown(page, replacements))))


def linked_picture(block: Block, alternative_text: str, address: str) -> str:
    """The image, and then the picture's labels or its description."""
    words = block_markdown(block) if block.text or block.description else ""
    return "\n\n".join(filter(None, (f"![{_escaped(alternative_text)}]({address})", words)))


def blocks_markdown(page: PageResult, replacements: Mapping[int, str]) -> str:
    """A page's blocks, after a notice if it is flagged. `replacements` gives other Markdown for some, by position."""
    blocks, parts = blocks_of(page), []
    if page.flagged:
        reasons = " ".join(reason.message for reason in page.reasons)
        parts.append(f"> **Page {page.page}: {page.status.replace('_', ' ')}.** {_escaped(' '.join(reasons.split()))}")
    markers = [None if index in replacements else _footnote_marker(block) for index, block in enumerate(blocks)]
    writer = _Writer({marker: f"[^p{page.page}-{index}]" for index, marker in enumerate(filter(None, markers), 1)})
    written = [
        replacements[index] if index in replacements else writer.block(block) if markers[index] is None else ""
        for index, block in enumerate(blocks)
    ]
    for block, marker, text in zip(blocks, markers, written, strict=True):
        parts.append(text if marker is None else writer.footnote(block, marker))
    return "\n\n".join(filter(None, parts))


def block_markdown(block: Block) -> str:
    return _Writer({}).block(block)


def unescaped_parts(block: Block) -> list[str]:
    """A block's paragraphs, lists and tables for an index, where a search for "$5" must not meet a backslash."""
    return [part for part in _UnescapedWriter({}).parts(block) if part.strip()]


def _footnote_marker(block: Block) -> str | None:
    marker = _FOOTNOTE_MARKER.match(block.text.translate(_SUPERSCRIPT_DIGITS)) if block.label == "Footnote" else None
    return marker[1] if marker else None


class _Writer:
    def __init__(self, notes: dict[str, str]) -> None:
        self._notes, self._cited = notes, set[str]()

    def block(self, block: Block) -> str:
        if not block.text and not block.description:
            placeholder = "picture" if block.label in PICTURE_LABELS else "signature" * (block.label == "Signature")
            return placeholder and f"<!-- {placeholder} -->"
        text = "\n\n".join(self.parts(block))
        return _NEXT_TO_REFERENCE.sub(r"\\", text) if "[^p" in text else text

    def parts(self, block: Block) -> list[str]:
        if not block.text:
            description = self._escaped(" ".join((block.description or "").split()))
            return [f"> A picture, as the model describes it: {description}"] if description else []
        tree = trusted_tree(block)
        parts = [] if tree is None else list(self._blocks(tree))
        parts = parts or [self._paragraph(self._escaped(block.text))]
        if block.label == "SectionHeader" and not "".join(parts).startswith("#"):
            return [f"## {self._escaped(' '.join(block.text.split()))}"]
        return parts

    def footnote(self, block: Block, marker: str) -> str:
        """A viewer drops a footnote that nothing refers to, so such a footnote is written as a paragraph."""
        if marker not in self._cited:
            return block_markdown(block)
        self._cited.remove(marker)
        prefix = _FOOTNOTE_MARKER.match(block.text.translate(_SUPERSCRIPT_DIGITS))
        assert prefix
        return f"{self._notes[marker]}: {self._paragraph(self._escaped(' '.join(block.text[prefix.end() :].split())))}"

    def _blocks(self, parent: HtmlElement) -> Iterator[str]:
        running = self._text(parent.text)
        for child in parent:
            if child.tag in _BLOCK_TAGS or (child.tag == "math" and child.get("display") == "block"):
                yield from filter(None, [self._paragraph(running), *self._block_element(child)])
                running = ""
            else:
                running += self._inline_element(child)
            running += self._text(child.tail)
        yield from filter(None, [self._paragraph(running)])

    def _block_element(self, element: HtmlElement) -> Iterator[str]:
        if element.tag in _HEADINGS:
            title = " ".join(self._inline(element).split())
            yield title and "#" * _HEADINGS[element.tag] + " " + re.sub("#$", r"\\#", title)
        elif element.tag == "math":
            yield f"$$\n{_formula(element)}\n$$"
        elif element.tag == "pre":
            code = "\n".join(element.text_content().strip("\r\n").splitlines())
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
            yield f"{fence}\n{code}\n{fence}"
        elif element.tag == "table":
            yield from (self._paragraph(self._inline(caption)) for caption in element.iterchildren("caption"))
            yield self._table(element)
        elif element.tag in ("ul", "ol") and not (element.text or "").strip():
            yield "\n".join(self._items(element))
        else:
            yield from self._blocks(element)

    def _items(self, items: HtmlElement) -> Iterator[str]:
        start = int(first) if re.fullmatch("[0-9]{1,8}", first := items.get("start", "")) else 1
        for number, item in enumerate(items, start):
            text = "\n".join([*self._blocks(item), *filter(None, [self._paragraph(self._text(item.tail))])])
            printed = _ITEM_NUMBER.match(text)  # The printed number takes precedence over our own count.
            marker = f"{printed[1]}{printed[2]} " if printed else f"{number}. " if items.tag == "ol" else "- "
            if not printed and items.tag == "ol" and (letter := items.get("type")) in ("a", "A") and 0 < number <= 26:
                marker = f"- {chr(ord(letter) + number - 1)}. "
            text = text[printed.end() :] if printed else re.sub(r"^[•●▪◦➢➤►] *", "", text)
            yield marker + text.replace("\n", "\n" + " " * len(marker))

    def _table(self, table: HtmlElement) -> str:
        """A cell is repeated down the rows that it spans, so that each row can be retrieved alone."""
        grid = self._grid(table)
        rows = [
            [
                "" if cell is None or (column and row[column - 1] is cell) else self._cell(cell)
                for column, cell in enumerate(row)
            ]
            for row in grid
        ]
        rows[1:1] = [["---"] * len(row) for row in rows[:1]]
        lines = [f"| {' | '.join(row)} |" for row in rows]
        header_lines = 2 + len(list(takewhile(_is_header_row, grid[1:-1])))
        markdown = TableMarkdown("\n".join(lines))
        markdown.header_length = sum(len(line) + 1 for line in lines[:header_lines]) * (len(lines) > header_lines)
        return markdown

    def _grid(self, table: HtmlElement) -> list[list[HtmlElement | None]]:
        return grid_of(table)

    def _cell(self, cell: HtmlElement) -> str:
        return re.sub(r"(?<!\\)\|", r"\\|", " ".join(self._inline(cell).split()))

    def _inline(self, parent: HtmlElement) -> str:
        return self._text(parent.text) + "".join(self._inline_element(one) + self._text(one.tail) for one in parent)

    def _inline_element(self, element: HtmlElement) -> str:
        tag = element.tag
        if not isinstance(tag, str):  # A comment.
            return ""
        if tag == "math":
            return f"${formula}$" if (formula := _formula(element)) else ""
        if tag == "input":
            return self._escaped(text_of(element)) + " "
        if (
            tag == "sup"
            and not _TAKES_A_POWER.search(_text_before(element))
            and (reference := self._reference(text_of(element)))
        ):
            return reference
        inner = self._inline(element)
        if tag in ("sup", "sub"):
            return f"<{tag}>{inner}</{tag}>"
        if tag == "del":
            return re.sub(r"\S(?:.*\S)?", _struck, inner)
        if tag in _EMPHASIS and (words := re.fullmatch(r"(\W*?)(\w(?:[^\n]*\w)?)(\W*)", inner)) and "\\" not in inner:
            return f"{words[1]}{_EMPHASIS[tag]}{words[2]}{_EMPHASIS[tag]}{words[3]}"
        return f"\n{inner}" if tag in ("br", "td", "th", *_BLOCK_TAGS) else inner

    def _text(self, text: str | None) -> str:
        escaped = self._escaped(re.sub(r"[ \t\r\n\f]+", " ", text or ""))
        return _RAISED_DIGITS.sub(lambda marker: self._reference(marker[0]) or marker[0], escaped)

    def _reference(self, text: str) -> str | None:
        if (marker := text.translate(_SUPERSCRIPT_DIGITS).strip("() ")) in self._notes:
            self._cited.add(marker)
        return self._notes.get(marker)

    def _escaped(self, text: str) -> str:
        return _escaped(text)

    def _paragraph(self, escaped: str) -> str:
        return _paragraph(escaped)


class _UnescapedWriter(_Writer):
    def _grid(self, table: HtmlElement) -> list[list[HtmlElement | None]]:
        """A chunk repeats the header, so a table that begins with data gets an empty one."""
        grid = grid_of(table)
        texts = (text_of(cell).strip() for row in grid[:1] for cell in row if cell is not None)
        begins_with_data = any(map(_FIGURE.fullmatch, texts)) and not _is_header_row(grid[0])
        return [[None] * len(grid[0]), *grid] if begins_with_data else grid

    def _escaped(self, text: str) -> str:
        return text

    def _paragraph(self, escaped: str) -> str:
        return _trimmed_lines(escaped)


def trusted_tree(block: Block) -> HtmlElement | None:
    """The block's text is authoritative, so its HTML is used only if it holds all of that text."""
    tree = parse(block.html)
    return tree if _letters(text_of(tree)) == _letters(block.text) and not _has_text_between_cells(tree) else None


def _is_header_row(row: list[HtmlElement | None]) -> bool:
    """A row with one cell across the table is a subheading, which heads only some of the rows."""
    cells = {cell for cell in row if cell is not None}
    in_head = any(next(cell.iterancestors("thead"), None) is not None for cell in cells)
    return in_head or (len(cells) > 1 and all(cell.tag == "th" for cell in cells))


def _struck(text: re.Match[str]) -> str:
    """Tildes work only next to a letter or a digit, and no part of struck-out text may pass for valid."""
    return f"~~{text[0]}~~" if text[0][0].isalnum() and text[0][-1].isalnum() else f"<del>{text[0]}</del>"


def _text_before(element: HtmlElement) -> str:
    previous, parent = element.getprevious(), element.getparent()
    return (previous.tail if previous is not None else parent.text if parent is not None else "") or ""


def _formula(element: HtmlElement) -> str:
    """Escaped so that a viewer without maths support finds no markup in it."""
    formula = " ".join(element.text_content().split()).replace("<", r"\lt ").replace(">", r"\gt ").replace("](", "] (")
    return re.sub(r"(?<!\\)\$", r"\\$", re.sub(r"([`~])(?=\1)", r"\1 ", formula)).strip()


def _has_text_between_cells(tree: HtmlElement) -> bool:
    """Text between a table's cells would be lost from its grid."""
    holders = tree.iter("table", "thead", "tbody", "tfoot", "tr")
    parts = {"caption", "thead", "tbody", "tfoot", "tr"}
    return any(
        (holder.text or "").strip()
        or any(
            (one.tail or "").strip() or one.tag not in ({"td", "th"} if holder.tag == "tr" else parts) for one in holder
        )
        for holder in holders
    )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _escaped(text: str) -> str:
    return _INLINE_SYNTAX.sub(r"\\\g<0>", text)


def _paragraph(escaped: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _LINE_SYNTAX.sub(r"\1\\\2", _trimmed_lines(escaped))).replace("\n", "  \n")


def _trimmed_lines(text: str) -> str:
    return "\n".join(line.strip() for line in text.splitlines() if line.strip())
