"""A real model's own replies, stored without verification and checked here: are the badly read pages flagged?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.verification.corpus import Scan
from benchmarks.verification.scoring import rank_correlation, true_error
from benchmarks.verification.second_readings import second_reading
from pagefleet.ocr.engines.base import Reading
from pagefleet.ocr.verdict import judge
from pagefleet.ocr.verify.reasons import reasons_for
from pagefleet.schemas.results import DocumentResult, PageResult, risk_of

_BAD = 0.05


@dataclass(frozen=True)
class _Page:
    name: str
    error: float
    unverified: PageResult
    verified: PageResult


def report(scans: list[Scan], results: Path, corpus: Path) -> str:
    pages = sorted(_pages(scans, results, corpus), key=lambda page: -page.error)
    print(f"\nA model's own replies to {len(pages)} scans: error, risk, status without and with verification")
    for page in pages:
        codes = " ".join(dict.fromkeys(reason.code for reason in page.verified.reasons))
        statuses = f"{page.unverified.status:9} {page.verified.status:9}"
        print(f"  {page.error:6.1%} {risk_of(page.verified):6.3f} {statuses} {page.name} {codes}")
    bad, flagged = [page for page in pages if page.error > _BAD], [page for page in pages if page.verified.flagged]
    found = sum(page.verified.flagged for page in bad)
    correlation = rank_correlation([risk_of(page.verified) for page in pages], [page.error for page in pages])
    return (
        f"real replies: of {len(bad)} pages with over {_BAD:.0%} error, {found} are flagged "
        f"({sum(page.unverified.flagged for page in bad)} without verification); {len(flagged)} of all {len(pages)} "
        f"are flagged, a precision of {found / max(1, len(flagged)):.0%}; risk's rank correlation is {correlation:.2f}"
    )


def _pages(scans: list[Scan], results: Path, corpus: Path) -> Iterator[_Page]:
    for scan in scans:
        if (file := results / scan.path.name / "document.json").exists():
            stored = DocumentResult.model_validate_json(file.read_bytes()).pages[0]
            yield _Page(scan.path.name, true_error(scan, stored, corpus), stored, _verified(scan, stored))


def _verified(scan: Scan, stored: PageResult) -> PageResult:
    """No block is read again, since there is no server."""
    second = second_reading(scan.path)
    assert (stored.width, stored.height) == (second.page.width, second.page.height), "it was rendered at another size"
    reading = Reading(second.page, stored.blocks, list(stored.reasons))
    if stored.status == "failed":
        return stored
    reading.cut_off = reading.warnings.pop(0) if stored.status == "truncated" else None
    check = second.check("full", stored.blocks)
    return judge(
        1, stored.model or "", replace(reading, check=check, warnings=reading.warnings + reasons_for(check.findings))
    )
