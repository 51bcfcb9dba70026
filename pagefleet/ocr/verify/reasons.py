"""The reasons that verification flags a page for."""

from collections.abc import Sequence

from pagefleet.ocr.verify.comparison import Finding
from pagefleet.schemas.reasons import Disagreement, Reason

_TEMPLATES = (
    Reason(code="text_missing", message="The text lacks something that a second reader sees in print: “{second}”."),
    Reason(
        code="text_not_on_page",
        message="A second reader does not see this text in print, so it may be invented: “{model}”.",
    ),
    Reason(
        code="number_differs", message="A number is in doubt: the model read “{model}”, and a second reader “{second}”."
    ),
    Reason(
        code="word_differs", message="A word is in doubt: the model read “{model}”, and a second reader “{second}”."
    ),
    Reason(
        code="text_out_of_order",
        message="This text is not in the place where a second reader sees it in print: “{model}”.",
    ),
)
_MAX_LISTED = 50  # For each code, the largest first.
_MAX_QUOTED, _MAX_STORED = 120, 2000  # In characters: of a reading in the message, and in a disagreement.


def reasons_for(findings: Sequence[Finding]) -> list[Reason]:
    by_template = ((template, [one for one in findings if one.code == template.code]) for template in _TEMPLATES)
    return [_reason(template, found) for template, found in by_template if found]


def disagreement(finding: Finding) -> Disagreement:
    model, second = finding.model_text[:_MAX_STORED], finding.page_text[:_MAX_STORED]
    return Disagreement(place=finding.place, model_text=model, second_text=second)


def not_verified(cause: str) -> Reason:
    message = f"The text is kept, but it was not verified: the second reader {cause}. Read the page again."
    return Reason(code="not_verified", message=message)


def _reason(template: Reason, findings: list[Finding]) -> Reason:
    listed = [disagreement(finding) for finding in findings[:_MAX_LISTED]]
    message = template.message.format(model=_quote(listed[0].model_text), second=_quote(listed[0].second_text))
    advice = " Check the scan there." if len(findings) == 1 else f" Check the scan at all {len(findings)} such places."
    return Reason(
        code=template.code, message=message + advice, places=[one.place for one in listed], disagreements=listed
    )


def _quote(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED else text[: _MAX_QUOTED - 1] + "…"
