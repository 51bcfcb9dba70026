"""The pages of a searchable PDF that are not as usual."""

from dataclasses import dataclass, field

from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.reasons import Reason


@dataclass
class Shortfalls:
    hidden_text_kept: list[int] = field(default_factory=list)
    damaged: list[int] = field(default_factory=list)
    old_layer_kept: list[int] = field(default_factory=list)

    def notes(self) -> list[Reason]:
        """The gravest first."""
        hidden, damaged, old = (
            format_ranges(sorted(set(pages))) for pages in (self.hidden_text_kept, self.damaged, self.old_layer_kept)
        )
        notes = []
        if hidden:
            message = f"Pages {hidden} may still hold text that cannot be seen, which a search would find."
            notes.append(Reason(code="hidden_text_kept", message=message))
        if damaged:
            message = f"Pages {damaged} are damaged, so the PDF has no new text for them."
            notes.append(Reason(code="pages_damaged", message=message))
        if old:
            message = (
                f"Pages {old} keep their old OCR layer, because the new reading is flagged and may have less text."
            )
            notes.append(Reason(code="old_layer_kept", message=message))
        return notes
