"""Joining printed lines into running text. There is no dictionary, so hyphens follow the page's own spelling."""

import re
from collections.abc import Iterable

# Typewriters and blackletter type break a word with a double hyphen, which is read as an equals sign.
_BROKEN_WORD = re.compile(r"(\w+)[-‐‑¬\xad⸗]$|(?<![\w?&=])([^\W\d_]+)=$")
_CONJUNCTIONS = {"and", "und", "oder", "bzw", "sowie"}  # Not "or" or "e", which also end words.
_UNSPACED_SCRIPT = re.compile(r"[\u2e80-\u9fff\uff00-\uffef]")


def ends_in_broken_word(text: str) -> bool:
    return bool(_BROKEN_WORD.search(text[-100:]))


class Dehyphenator:
    def __init__(self, lines: Iterable[str]) -> None:
        text = "\n".join(lines).lower()
        self._compounds = set(re.findall(r"(?<!\w)(?=(\w+-\w+))", text))
        self._breaks_at_equals = bool(re.search(r"(?m)[^\W\d_]{2}=$", text))

    def join(self, lines: Iterable[str]) -> str:
        text = ""
        for line in lines:
            broken, rest = _BROKEN_WORD.search(text[-100:]), re.match(r"\w+", line)
            # An equation may break after its sign too, as in "x=" and then "y", or "width=" and then "12".
            if broken and broken[2] and not (self._breaks_at_equals and line[:1].isalpha()):
                broken = None
            if broken and rest and rest[0] in _CONJUNCTIONS:  # As in "pre- and post-operative".
                text += f" {line}"
            elif broken and rest:
                is_address = re.search(r"(www\.|://|@)\S*$", text[-200:])
                keeps_hyphen = is_address or self._keeps_hyphen(broken[1] or broken[2], rest[0])
                text = text[:-1] + ("-" if keeps_hyphen else "") + line
            elif not text or (_UNSPACED_SCRIPT.match(text[-1]) and _UNSPACED_SCRIPT.match(line)):
                text += line
            else:
                text += f" {line}"
        return text

    def _keeps_hyphen(self, start: str, rest: str) -> bool:
        """True for 1998-2001, for Saint-Denis, and for a compound that is hyphenated elsewhere on the page."""
        if start[-1].isdigit() or rest[0].isdigit() or start.isupper() != rest.isupper():
            return True
        return (rest[0].isupper() and not rest.isupper()) or f"{start}-{rest}".lower() in self._compounds
