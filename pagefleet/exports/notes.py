"""The one note that a result keeps for each export."""

from pagefleet.schemas.reasons import Reason


def combined(*possible: Reason | None) -> Reason | None:
    """The code of the first note, which should be the gravest, and the messages of all."""
    notes = list(filter(None, possible))
    return Reason(code=notes[0].code, message=" ".join(note.message for note in notes)) if notes else None
