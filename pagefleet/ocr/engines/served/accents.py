"""Finding accented characters that a server's tokenizer has damaged, and recovering them from token ids.

transformers 5.18 and later build a byte-level tokenizer over surya's vocabulary of plain text. It decodes
each character from U+00A1 to U+0143 as one raw byte, which gives U+FFFD or a control character.
"""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from pagefleet.errors import UsageError

DAMAGE = re.compile("[\ufffd\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
PROBE_TEXT = "Þ ð"
"""The wrong tokenizer counts more tokens than characters. No word piece, which would lower the count, holds these."""
_TRACE_LENGTH = 20

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_RAW_BYTE = {chr(byte): bytes([byte]) for byte in _PRINTABLE} | {
    chr(0x100 + index): bytes([byte]) for index, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


class Vocabulary:
    def __init__(self, tokens: dict[int, str]) -> None:
        self._tokens = tokens

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            tokenizer = json.loads(path.read_bytes())
            tokens = {number: text for text, number in tokenizer["model"]["vocab"].items()}
            for added in tokenizer.get("added_tokens") or []:
                tokens[added["id"]] = "" if added.get("special") else added["content"]
        except (OSError, ValueError, LookupError, AttributeError, TypeError) as error:
            raise UsageError("invalid_config", f"{path} is not a readable tokenizer file: {error}") from None
        return cls(tokens)

    def repair(self, served: str, token_ids: Sequence[int]) -> list[str] | None:
        """The true text of each token, if `served` differs from it only by damage. Otherwise None."""
        if any(number not in self._tokens for number in token_ids):
            return None
        pieces = [self._tokens[number] for number in token_ids]
        true = "".join(pieces)
        if true == served:
            return None
        same_but_for_damage = len(true) == len(served) and all(
            ours == theirs or DAMAGE.match(theirs) for ours, theirs in zip(true, served, strict=True)
        )
        # Two damaged neighbours can also merge into one U+FFFD, or into a wrong but valid character.
        return pieces if same_but_for_damage or _undamaged(as_misdecoded(pieces)) == _undamaged(served) else None


def as_misdecoded(tokens: Iterable[str]) -> str:
    return b"".join(map(_as_bytes, tokens)).decode(errors="replace")


def _as_bytes(token: str) -> bytes:
    """A token survives whole if any of its characters stands for no byte, as a space does."""
    is_damaged = all(character in _RAW_BYTE for character in token)
    return b"".join(_RAW_BYTE[character] for character in token) if is_damaged else token.encode()


def _undamaged(text: str) -> str:
    return DAMAGE.sub("", text)


def damage_trace(text: str) -> list[dict[str, Any]]:
    """The first damaged characters, each with the text around it."""
    return [
        {
            "character": f"U+{ord(match[0]):04X}",
            "context": text[max(0, match.start() - 20) : match.end() + 20],
        }
        for match, _ in zip(DAMAGE.finditer(text), range(_TRACE_LENGTH), strict=False)
    ]
