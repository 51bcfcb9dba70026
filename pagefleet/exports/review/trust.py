"""How far a page can be trusted, as HTML: its risk, its verification, and who has reviewed it."""

import math
from datetime import UTC
from difflib import SequenceMatcher

from pagefleet.exports.risk import as_percent
from pagefleet.exports.sentences import in_a_sentence
from pagefleet.exports.xml_writing import xml_text
from pagefleet.schemas.results import Edit, PageResult, Settings, risk_of

_CONTEXT_WORDS = 3
_RISK_MEANS = "The estimated share of the text that is wrong or missing"


def risk_label(page: PageResult) -> str:
    if page.review or (page.risk is None and not page.flagged):
        return ""
    guessed = ", guessed from its status" if page.risk is None else ""
    risk = as_percent(risk_of(page))
    return f'<span class="risk" title="{_RISK_MEANS}" data-risk="{risk}">risk {risk}{guessed}</span>'


def verification_note(page: PageResult, settings: Settings) -> str:
    if check := page.verification:
        percent = math.floor(round(100 * check.coverage, 6))  # Down, so that only the whole text is 100%.
        note = f"A second reader ran a {xml_text(check.mode)} check, and could judge {percent}% of the text."
    elif settings.verify and page.text:
        note = "No second reader checked this page."
    else:
        return ""
    return f'<p class="verification">{note}</p>'


def review_note(page: PageResult) -> str:
    if not (review := page.review):
        return ""
    when = f"{review.at.astimezone(UTC):%Y-%m-%d at %H:%M} UTC"
    note = f"{review.action.capitalize()} by {review.by} on {when}."
    if review.reasons:
        note += " It had been flagged: " + " ".join(dict.fromkeys(in_a_sentence(one.code) for one in review.reasons))
    if review.later_reading:
        note += " It has been read again since, and that reading shows if the review is withdrawn."
    edits = [_edit_item(edit) for edit in review.edits if edit.action != "accept"]
    count = f"{len(edits):,} {'change' if len(edits) == 1 else 'changes'}"
    listed = f"<details><summary>{count}</summary><ul>{''.join(edits)}</ul></details>" if edits else ""
    return f'<div class="reviewed"><p>{xml_text(note)}</p>{listed}</div>'


def _edit_item(edit: Edit) -> str:
    """It shows the words that changed, with a few on either side."""
    old, new = (edit.replaced or "").split(), (edit.text or "").split()
    parts = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_WORDS):
        for kind, start, end, new_start, new_end in group:
            was, now = xml_text(" ".join(old[start:end])), xml_text(" ".join(new[new_start:new_end]))
            parts += [was] if kind == "equal" else [was and f"<del>{was}</del>", now and f"<ins>{now}</ins>"]
        parts.append("…")
    cell = f", row {edit.row}, column {edit.column}" if edit.row else ""
    change = " ".join(filter(None, parts[:-1])) or "spacing"
    return f'<li data-edit="{edit.id}"><small>{xml_text(edit.by)}{cell}:</small> <bdi>{change}</bdi></li>'
