"""Assembling page results into a document result. Local runs and the cloud share this code."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult, DocumentStatus, PageResult, Settings, Summary

CANCELLED = Reason(code="cancelled", message="The job was cancelled before this page was read.")
_SUMMED = ("tokens", "seconds")


@dataclass
class DocumentFacts:
    """What is known of a file apart from its pages. `error` is set when it was refused."""

    job_id: str
    name: str
    source: str | None
    settings: Settings
    sha256: str | None = None
    page_count: int | None = None
    error: Reason | None = None
    revision: int = 1
    metadata: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, document: DocumentResult) -> Self:
        """The facts of a stored result, for assembling it again."""
        known = document.job_id, document.name, document.source, document.settings, document.sha256
        return cls(*known, document.page_count, revision=document.revision, metadata=document.metadata)


def assemble(facts: DocumentFacts, results: Iterable[PageResult], stop_reason: Reason | None = None) -> DocumentResult:
    """A job that was stopped after it had read every page gets the same status as one that was not stopped."""
    pages = sorted(results, key=lambda page: page.page)
    error = facts.error
    is_cancelled = stop_reason == CANCELLED and not error and (not pages or any(p.status == "not_read" for p in pages))
    if not error and not is_cancelled and all(page.status == "failed" and not page.text for page in pages):
        error = _why_nothing_was_read(pages)
    status: DocumentStatus = "needs_review" if any(page.flagged for page in pages) else "complete"
    status = "failed" if error else "cancelled" if is_cancelled else status
    return DocumentResult(
        name=facts.name,
        source=facts.source,
        sha256=facts.sha256,
        page_count=facts.page_count,
        job_id=facts.job_id,
        metadata=facts.metadata,
        revision=facts.revision,
        files=[RESULT_FILE],
        settings=facts.settings,
        status=status,
        error=error,
        summary=_summarise(pages),
        pages=pages,
    )


def page_summary(page: PageResult) -> PageResult:
    """The part of a page that `assemble` needs. Its size is bounded, whatever the page holds."""
    reasons = [Reason(code=reason.code[:100], message=reason.message[:1000]) for reason in page.reasons[:20]]
    sums = {key: _total([page], key) for key in _SUMMED}
    kept = page.model_dump(include={"page", "status", "risk"})
    return PageResult(**kept, reasons=reasons, text=page.text[:1], model="", diagnostics=sums)


def _why_nothing_was_read(pages: list[PageResult]) -> Reason:
    causes = {reason.code: reason for page in pages for reason in page.reasons[:1]}
    if len(causes) == 1:
        return next(iter(causes.values()))
    return Reason(code="no_page_read", message="No page could be read. Each page gives its own reason.")


def _summarise(pages: list[PageResult]) -> Summary:
    reasons: dict[str, list[int]] = defaultdict(list)
    for page in pages:
        for code in dict.fromkeys(reason.code for reason in page.reasons):
            reasons[code].append(page.page)
    return Summary(
        pages=Counter(str(page.status) for page in pages),
        flagged_pages=[page.page for page in pages if page.flagged],
        reasons=reasons,
        tokens=int(_total(pages, "tokens")),
        seconds=round(_total(pages, "seconds"), 3),
    )


def _total(pages: list[PageResult], key: str) -> float:
    # Diagnostics are open-ended and come from an untrusted worker, so a value may have any type or size.
    values = (page.diagnostics.get(key) for page in pages)
    return sum(value for value in values if isinstance(value, int | float) and 0 <= value < 1e12)
