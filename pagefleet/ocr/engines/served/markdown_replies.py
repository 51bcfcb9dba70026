"""Parsing a reply in Markdown, with tables in HTML and formulas in LaTeX, into blocks."""

import re
from collections.abc import Iterator, Sequence
from html import escape, unescape
from itertools import accumulate, pairwise

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from pagefleet.schemas.results import Block
from pagefleet.text.markup import ends_inside_a_table, html_to_text, without_unfinished_tag

FORMULA_BODY = r"(?:(?!</?t[dhr]\b).)+?"  # It never reaches into another cell.
_FORMULA = re.compile(rf"\\\(({FORMULA_BODY})\\\)|\\\[({FORMULA_BODY})\\\]|\$\$({FORMULA_BODY})\$\$", re.DOTALL)
_DISPLAYED = re.compile(r"^(\\\[.+?\\\]|\$\$.+?\$\$)", re.DOTALL | re.MULTILINE)
_KNOWN_TAGS = "table|thead|tbody|tfoot|caption|tr|td|th|br|b|i|u|em|strong|sub|sup|p|ul|ol|li"
_LITERAL_LESS_THAN = re.compile(rf"<(?!/?({_KNOWN_TAGS})(\s+[\w-]+=[^<>]*)?\s*/?>)", re.IGNORECASE)
_IMAGE = re.compile(r"!\[(?:[^\[\]]|\[[^\[\]]*\])*\]\([^()]*\)")
_AMOUNT = re.compile(r"[$¢-¥₠-⃀]? ?[.,]?\d")
_LABELS = {
    "heading_open": "SectionHeader",
    "bullet_list_open": "ListGroup",
    "ordered_list_open": "ListGroup",
    "table_open": "Table",
    "fence": "Code",
}


def markdown_blocks(reply: str, start: int) -> Iterator[tuple[Block, slice]]:
    """Each block from that position on, with its part of the reply."""
    text = reply[start:].replace("\r", " ")
    text = without_unfinished_tag(text) if ends_inside_a_table(text) else text
    line_starts = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=start))
    # A line of a formula may begin as a list or a heading does. The line count must stay, for the spans.
    tokens = _PARSER.parse(_DISPLAYED.sub(lambda formula: formula[0].replace("\n", "\n\u2060"), text))
    tops = [index for index, token in enumerate(tokens) if token.level == 0 and token.nesting >= 0]
    for first, end in pairwise([*tops, len(tokens)]):
        top, bottom = tokens[first].map or (0, 0)
        block, source = _block(tokens[first:end]), reply[line_starts[top] : line_starts[bottom]].strip()
        if tokens[first].type != "fence" and not _is_whole(block, source):
            html = _verbatim(source)
            block = Block(label="Text", bbox=None, text=html_to_text(html), html=html)
        if block.text or block.label == "Picture":
            yield block, slice(line_starts[top], line_starts[bottom])


def _verbatim(source: str) -> str:
    return "<p>" + _LITERAL_LESS_THAN.sub("&lt;", source).replace("\n", "<br>") + "</p>"


def _is_whole(block: Block, source: str) -> bool:
    """Print can look like Markdown, as "1998." and "2*3*4" do. Parsing must not lose a letter or join two numbers."""
    printed = html_to_text(_verbatim(_IMAGE.sub("", source)))
    return all(re.findall(part, printed) == re.findall(part, block.text) for part in (r"[^\W_]", r"\d+"))


def _block(tokens: Sequence[Token]) -> Block:
    inline = [child for token in tokens for child in token.children or ()]
    descriptions = [child.content for child in inline if child.type == "image"]
    for index, token in enumerate(tokens):
        if token.type != "list_item_open" or tokens[index + 1].type != "paragraph_open":
            continue
        # A clause's number is part of the page's text, and so is what may be an amount's sign.
        if token.info or (token.markup in "+-" and _AMOUNT.match(unescape(tokens[index + 2].content).lstrip("\\"))):
            number = Token("text", "", 0, content=f"{token.info}{token.markup} ")
            tokens[index + 2].children = [number, *(tokens[index + 2].children or ())]
    for token in [*tokens, *inline]:
        if token.type == "image":
            token.type, token.content = "text", ""
        elif token.type in ("html_block", "html_inline"):
            token.content = _FORMULA.sub(_as_maths, _LITERAL_LESS_THAN.sub("&lt;", token.content))
    html = _PARSER.renderer.render(tokens, _PARSER.options, {}).replace("\u2060", "").strip()
    text, label = html_to_text(html), _LABELS.get(tokens[0].type, "Text")
    if descriptions and not text:
        label = "Picture"
    elif html.startswith("<table"):
        label = "Table"
    elif re.fullmatch('<p><math display="block">[^<]*</math></p>', html):
        label = "Equation"
    return Block(label=label, bbox=None, text=text, html=html, description=" ".join(descriptions) or None)


def _as_maths(formula: re.Match[str], *, verbatim: bool = True) -> str:
    source = (formula[1] or formula[2] or formula[3]).strip()
    source = source if verbatim else escape(source, quote=False)
    return f"<math>{source}</math>" if formula[1] else f'<math display="block">{source}</math>'


def _formula_rule(state: StateInline, silent: bool) -> bool:
    """Ahead of Markdown's own rules, which would eat a formula's backslashes and underscores."""
    if not (formula := _FORMULA.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("formula", "", 0).content = _as_maths(formula, verbatim=False)
    state.pos = formula.end()
    return True


# Links, quotations and indented code would swallow or reshape text that only looks like them.
_PARSER = MarkdownIt("commonmark", {"breaks": True}).enable("table")
_PARSER.disable(["link", "autolink", "reference", "blockquote", "code"])
_PARSER.inline.ruler.before("escape", "formula", _formula_rule)
_PARSER.add_render_rule("formula", lambda _, tokens, index, *__: tokens[index].content)
