"""Joining printed lines into running text. There is no dictionary, so hyphens follow the page's own spelling."""

import re
from collections.abc import Iterable

_BROKEN_WORD = re.compile(r"(\w+)[-‐‑¬\xad]$")
_CONJUNCTIONS = {"and", "und", "oder", "bzw", "sowie"}  # Not "or" or "e", which also end words.
_UNSPACED_SCRIPT = re.compile(r"[\u2e80-\u9fff\uff00-\uffef]")


class Dehyphenator:
    def __init__(self, lines: Iterable[str]) -> None:
        text = "\n".join(lines).lower()
        self._compounds = set(re.findall(r"(?<!\w)(?=(\w+-\w+))", text))

    def join(self, lines: Iterable[str]) -> str:
        text = ""
        for line in lines:
            broken, rest = _BROKEN_WORD.search(text[-100:]), re.match(r"\w+", line)
            if broken and rest and rest[0] in _CONJUNCTIONS:  # As in "pre- and post-operative".
                text += f" {line}"
            elif broken and rest:
                is_address = re.search(r"(www\.|://|@)\S*$", text[-200:])
                text = text[:-1] + ("-" if is_address or self._keeps_hyphen(broken[1], rest[0]) else "") + line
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
