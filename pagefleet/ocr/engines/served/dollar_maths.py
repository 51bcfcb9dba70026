"""Telling a formula between dollar signs from two amounts of money, in a model's Markdown.

A model may escape either kind of sign or leave it bare. Taking money for a formula would delete its currency, so
whatever is in doubt stays as it was written.
"""

import re
from itertools import accumulate

_SIGN = re.compile(r"\\?\$")
_PAIR = re.compile(r"\\?\$([^$\n]{1,1000}?)\\?\$")
_LATEX = re.compile(r"\\[A-Za-z]|\^|(?<![_\\])_(?:[{\\]|[^\W_])")
_COMMAND = re.compile(r"\\[A-Za-z]+(?:\{[^{}]*\})*")
_PROSE = re.compile(r"[^\W\d_]{3,}[,.;:]? +[^\W\d_]{3,}|</|<(?:td|th|br)\b")
_WORD = re.compile(r"[^\W\d_]{3,}(?![\w(])|(?<= )[^\W\d_]{2}(?= )")
_DEPTH_CHANGE = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


def with_formulas_marked(markdown: str) -> str:
    r"""Each formula goes between \( and \). Any other dollar sign becomes an entity, which is safe in HTML too."""
    written, position = [], 0
    while sign := _SIGN.search(markdown, position):
        pair = _PAIR.match(markdown, sign.start())
        formula = pair if pair and _is_formula(pair) else None
        written += [markdown[position : sign.start()], rf"\({formula[1]}\)" if formula else "&#36;"]
        position = (formula or sign).end()
    return "".join(written) + markdown[position:]


def _is_formula(pair: re.Match[str]) -> bool:
    body, before, after = pair[1], pair.string[: pair.start()][-1:], pair.string[pair.end() : pair.end() + 2]
    opens_another_amount = re.match(r" ?\.?\d" if re.match(r" ?\.?\d", body) else r"\d", after)
    if opens_another_amount or _PROSE.search(_COMMAND.sub("\\\\", body)):
        return False
    if _LATEX.search(body):
        return True
    depths = list(accumulate(_DEPTH_CHANGE.get(character, 0) for character in body))
    is_balanced = min(depths) >= 0 == depths[-1]
    stands_alone = body == body.strip() and not before.isalnum()
    return is_balanced and stands_alone and any(map(str.isalnum, body)) and not _WORD.search(body)
