"""How far a page can be trusted, as HTML: its risk, its verification, and who has reviewed it."""

import math

from pagefleet.exports.risk import as_percent
from pagefleet.exports.xml_writing import xml_text
from pagefleet.schemas.results import PageResult, Settings, risk_of

_RISK_MEANS = "The estimated share of the text that is wrong or missing"


def risk_label(page: PageResult) -> str:
    if page.risk is None and not page.flagged:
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
    return ""
