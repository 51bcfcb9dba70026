"""Carrying a change of text into a block's HTML, so that its lists, cells, formulas and superscripts stay."""

import re
from difflib import SequenceMatcher
from html import escape, unescape
from itertools import accumulate

from pagefleet.text.markup import html_to_text, with_maths_escaped

_TOKEN = re.compile(r"\w+|\W")


def html_with_text(html: str, old: str, new: str) -> str | None:
    """None if the markup cannot hold the new text, as when a row or a paragraph was added."""
    parts = re.split(r"(<[^<>]*>)", with_maths_escaped(html))
    # Tags stay whole. The text between them becomes single characters, which are emptied or added to.
    pieces = [
        (piece, index % 2 == 1)
        for index, part in enumerate(parts)
        for piece in ([part] if index % 2 else unescape(part))
    ]
    printed = [index for index, (piece, is_tag) in enumerate(pieces) if not is_tag and not piece.isspace()]
    if not printed or "".join(pieces[index][0] for index in printed) != "".join(old.split()):
        return None
    written = [piece if is_tag else escape(piece, quote=False) for piece, is_tag in pieces]
    printed_before = [0, *accumulate(not character.isspace() for character in old)]
    for start, end, text in _replacements(old, new):
        first, last = printed_before[start], printed_before[end]
        # The spaces on either side are rewritten with the text, so that two words can be joined or parted.
        begins = printed[first - 1] + 1 if first and old[start : start + 1].isspace() and start < end else None
        ends = printed[last] if last < len(printed) and start < end and old[end - 1].isspace() else None
        inside = printed[first:last]
        if not inside and (begins is None or ends is None):
            follows_a_word = first > 0 and (first == len(printed) or not old[start - 1].isspace())
            at = printed[first - 1] if follows_a_word else printed[first]
            addition = escape(text, quote=False)
            written[at] = written[at] + addition if follows_a_word else addition + written[at]
            continue
        span = range(inside[0] if begins is None else begins, inside[-1] + 1 if ends is None else ends)
        if not (places := [index for index in span if not pieces[index][1]]):
            return None
        for index in places:
            written[index] = ""
        written[inside[0] if inside else places[0]] = escape(text, quote=False)
    changed = "".join(written)
    return changed if _outline(html_to_text(changed)) == _outline(new) else None


def _replacements(old: str, new: str) -> list[tuple[int, int, str]]:
    """The spans of `old` that change, each with its new text. What a changed word keeps at either end is left out."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    offsets, found = [0, *accumulate(map(len, before))], []
    for kind, first, last, new_first, new_last in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            start, end, text = offsets[first], offsets[last], "".join(after[new_first:new_last])
            while start + 1 < end and len(text) > 1 and old[start] == text[0]:
                start, text = start + 1, text[1:]
            while start + 1 < end and len(text) > 1 and old[end - 1] == text[-1]:
                end, text = end - 1, text[:-1]
            found.append((start, end, text))
    return found


def _outline(text: str) -> list[list[list[str]]]:
    """The words of each cell of each line."""
    return [[cell.split() for cell in line.rstrip().split("\t")] for line in text.split("\n") if line.strip()]
