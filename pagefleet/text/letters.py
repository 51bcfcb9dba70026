"""Properties of characters that hold in any typeface."""

import unicodedata

_NARROW, _WIDE = set("iljtfrI.,:;'’!|()[]- "), set("mwMW")


def letter_width(character: str) -> float:
    """The approximate width, where a typical lower-case letter is 1."""
    if unicodedata.east_asian_width(character) in "WF":
        return 2
    return 0.6 if character in _NARROW else 1.5 if character in _WIDE else 1.3 if character.isupper() else 1


def is_right_to_left(text: str) -> bool:
    directions = [unicodedata.bidirectional(character) for character in text]
    return directions.count("R") + directions.count("AL") > directions.count("L")
