"""How well `risk` follows the true error of the paddle engine, on each scan as it is and degraded."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import mean

from benchmarks.degraded import versions
from benchmarks.verification.corpus import DPI, Scan
from benchmarks.verification.scoring import rank_correlation, true_error
from benchmarks.verification.second_readings import page_file_of
from devstack.samples.files import encode
from pagefleet.documents.render import render
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.verdict import judge
from pagefleet.schemas.results import PageResult

_DEGRADED_VERSIONS = 3
_BANDS = ((0, 0.01), (0.01, 0.03), (0.03, 0.1), (0.1, 0.3), (0.3, 1.01))


def report(scans: list[Scan], corpus: Path) -> str:
    pairs = [(page.risk or 0, true_error(scan, page, corpus)) for scan in scans for page in readings(scan)]
    print(f"\nRisk against true error, for paddle on {len(pairs)} versions of {len(scans)} scans")
    for low, high in _BANDS:
        if band := [pair for pair in pairs if low <= pair[0] < high]:
            risk, error = map(mean, zip(*band, strict=True))
            print(f"  risk from {low:<4}: {len(band):3} pages, mean risk {risk:.3f}, mean error {error:.3f}")
    risks, errors = map(list, zip(*pairs, strict=True))
    return f"risk of paddle's pages: rank correlation with true error {rank_correlation(risks, errors):.2f}"


def readings(scan: Scan) -> Iterator[PageResult]:
    chance = Random(scan.path.name)
    original, *degraded = versions(render(page_file_of(scan.path), DPI).image, chance.randrange(1000))
    for _, _, image in (original, *chance.sample(degraded, _DEGRADED_VERSIONS)):
        yield judge(1, "paddle", read_page(encode(image, "BMP")))
