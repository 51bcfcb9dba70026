"""Pages that the second reader cannot judge. Their replies are right, so they should get no finding."""

import re
from pathlib import Path

from benchmarks.verification.second_readings import SecondReading, read, second_reading
from devstack.samples.files import encode
from devstack.samples.unjudgeable import unjudgeable_pages
from pagefleet.ocr.engines.served.markdown_replies import markdown_blocks
from pagefleet.schemas.results import Block


def report(olmocr_samples: Path | None) -> None:
    print("\nDrawn pages that cannot be judged")
    for name, (image, blocks) in unjudgeable_pages().items():
        _show(name, read(encode(image)), blocks)
    if not olmocr_samples:
        return
    print("\nolmOCR's own replies, which may have mistakes")
    for reply in sorted((replies := olmocr_samples / "olmocr_pipeline").rglob("*_pg1_repeat1.md")):
        name = re.sub(r"_pg1_repeat1\.md$", "", str(reply.relative_to(replies)))
        blocks = [block for block, _ in markdown_blocks(reply.read_text(encoding="utf-8"), 0)]
        _show(name, second_reading(olmocr_samples / "pdfs" / f"{name}.pdf"), blocks)


def _show(name: str, second: SecondReading, blocks: list[Block]) -> None:
    full, quick = (second.check(mode, blocks) for mode in ("full", "quick"))
    print(f"  {name[:30]:30} coverage {full.coverage:.2f}, {len(full.findings)} findings, quick {len(quick.findings)}")
    for finding in full.findings:
        print(f"      {finding.code}: {finding.model_text[:60]!r} / {finding.page_text[:60]!r}")
