"""A page as the queue lists it."""

from pagefleet.exports.report.records import FlaggedPage
from pagefleet.exports.risk import rounded
from pagefleet.schemas.results import PageResult, risk_of


def queued_page(name: str, page: PageResult) -> FlaggedPage:
    """A reviewed page is listed as it was before its review."""
    read = page.review.reading if page.review else page
    codes = dict.fromkeys("_".join(reason.code.split()) for reason in read.reasons)
    risk = rounded(risk_of(read))
    return FlaggedPage(name=name, page=page.page, status=read.status, reasons=[*codes], result=None, risk=risk)
