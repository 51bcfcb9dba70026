"""The paddle engine through the command line: its accuracy and speed, on long files, and on degraded pages.

It needs a corpus: a folder with `accuracy/` (one-page scans, each with its transcription as NAME.txt), `pages/` (more
scans, with NAME.json), `formats/`, `bench/` (olmOCR-bench's `pdfs/` and `dataset.jsonl`), and a `score.py` that has
`error_rate(truth, text)`. See docs/performance.md.
"""

import argparse
import json
import os
import re
import resource
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.degraded import STEPS, versions
from benchmarks.long_documents import peak_megabytes
from benchmarks.verification.corpus import Scan, load_scans
from benchmarks.verification.scoring import true_error
from devstack.samples.files import CHECKOUT, CORPUS
from pagefleet.documents.render import render
from pagefleet.schemas.results import MARGIN_LABELS, DocumentResult, PageResult

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENCV_FOR_THREADS_NUM"), "1")
# A model compared these with their scans. Each transcription leaves out the four-line note at the foot of the page.
_INCOMPLETE_TRANSCRIPTIONS = {"art_1886_bern_lini_6_1", "art_1886_bern_lini_6_2"}


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scans = sorted(path for path in (folder / "accuracy").iterdir() if path.suffix != ".txt")
        self._error_rate = runpy.run_path(str(folder / "score.py"))["error_rate"]

    def error(self, scan: Path, result: Path) -> float:
        text = (result / "document.txt").read_text() if (result / "document.txt").exists() else ""
        return float(self._error_rate(scan.with_suffix(".txt").read_text(), text))


@dataclass
class Cost:
    cpu_seconds: float
    seconds: float
    largest_megabytes: float
    all_megabytes: float


def run(*arguments: object) -> Cost:
    """Counts every process that the command starts, with its imports and the loading of its models."""
    before, started, largest, together = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic(), 0.0, 0.0
    command = [sys.executable, "-m", *map(str, arguments)]
    with psutil.Popen(command, cwd=CHECKOUT, env=os.environ | _ONE_THREAD, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error, IndexError):
                family = [process, *process.children(recursive=True)]
                largest = max(largest, *map(peak_megabytes, family))
                together = max(together, sum(member.memory_info().rss for member in family) / 2**20)
            time.sleep(0.2)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(sum(after[:2]) - sum(before[:2]), time.monotonic() - started, largest, together)


def read(source: Path, out: Path) -> Cost:
    return run("pagefleet", "ocr", source, "--local", "--out", out)


def speed(corpus: Corpus, work: Path) -> None:
    (scans := work / "scans").mkdir()
    for scan in corpus.scans:
        shutil.copy(scan, scans)
    for name in ("pagefleet", "rapidocr", *(["tesseract"] if shutil.which("tesseract") else [])):
        cost = read(scans, work / name) if name == "pagefleet" else run("benchmarks.peers", name, scans, work / name)
        errors = [corpus.error(scan, work / name / scan.name) for scan in corpus.scans]
        print(
            f"{name:10} error: mean {statistics.mean(errors):.2%}, median {statistics.median(errors):.2%}, "
            f"worst {max(errors):.2%}; {cost.cpu_seconds / len(errors):.2f} CPU s a page; "
            f"{cost.cpu_seconds / cost.seconds:.2f} cores busy; largest process {cost.largest_megabytes:.0f} MB"
        )


def accuracy(corpus: Corpus, work: Path) -> None:
    (folder := work / "scans").mkdir()
    scans = load_scans(corpus.folder)
    for scan in scans:
        shutil.copy(scan.path, folder)
    cost = read(folder, work / "out")
    scored = []
    for scan in scans:
        result = DocumentResult.model_validate_json((work / "out" / scan.path.name / "document.json").read_bytes())
        scored.append((scan.path.stem, _page_error(scan, result.pages[0], corpus), result.pages[0].flagged))
    print(f"{cost.cpu_seconds / len(scans):.2f} CPU s a page")
    print(accuracy_summary(scored))
    print(f"Without {', '.join(sorted(_INCOMPLETE_TRANSCRIPTIONS))}, whose transcriptions leave out a paragraph:")
    print(accuracy_summary([page for page in scored if page[0] not in _INCOMPLETE_TRANSCRIPTIONS]))


def _page_error(scan: Scan, page: PageResult, corpus: Corpus) -> float:
    """Some transcriptions have no header or footer, so the page is also scored without its own."""
    body = "\n\n".join(block.text for block in page.blocks if block.label not in MARGIN_LABELS)
    return min(true_error(scan, one, corpus.folder) for one in (page, page.model_copy(update={"text": body})))


def accuracy_summary(pages: list[tuple[str, float, bool]]) -> str:
    """Each page is its name, its error rate and whether it was flagged."""
    missed = [f"{name} ({error:.0%})" for name, error, is_flagged in pages if error > 0.1 and not is_flagged]
    good = [is_flagged for _, error, is_flagged in pages if error < 0.02]
    return (
        f"{len(pages)} pages: mean error {statistics.mean(error for _, error, _ in pages):.2%}; "
        f"ok pages over 10%: {', '.join(missed) or 'none'}; "
        f"pages under 2% that are flagged: {sum(good)} of {len(good)} ({sum(good) / max(1, len(good)):.1%})"
    )


def olmocr_bench(corpus: Corpus, work: Path) -> None:
    """olmOCR-bench's own tests of the Markdown. Those of maths are left out, since paddle writes no LaTeX."""
    from olmocr.bench.tests import load_single_test

    lines = (corpus.folder / "bench/dataset.jsonl").read_text(encoding="utf-8").splitlines()
    tests = [load_single_test(entry) for entry in map(json.loads, filter(str.strip, lines)) if entry["type"] != "math"]
    read(corpus.folder / "bench/pdfs", work)
    passed, total = Counter[str](), Counter(test.type for test in tests)
    for test in tests:
        markdown = (work / test.pdf / "document.md").read_text(encoding="utf-8")
        has_passed, explanation = test.run(re.split(r"<!-- page \d+ -->", markdown)[test.page])
        passed[test.type] += has_passed
        if not has_passed:
            print(f"  failed: {test.id}: {explanation}")
    kinds = ", ".join(f"{kind} {passed[kind]} of {count}" for kind, count in total.items())
    print(f"olmOCR-bench: {passed.total()} of {total.total()} tests pass ({kinds})")


def formats(corpus: Corpus, work: Path) -> None:
    read(corpus.folder / "formats", work)
    subprocess.run([sys.executable, corpus.folder / "score.py", "formats", work], check=True)


def memory(corpus: Corpus, work: Path) -> None:
    images = [render(scan.read_bytes(), 200).image.convert("L") for scan in corpus.scans]
    for pages in (50, 500):
        first, *rest = islice(cycle(images), pages)
        first.save(file := work / f"{pages}.tif", save_all=True, append_images=rest, compression="jpeg", quality=85)
        cost = read(file, work / "out")
        result = DocumentResult.model_validate_json((work / "out" / file.name / "document.json").read_bytes())
        print(
            f"{result.summary.pages}: largest process {cost.largest_megabytes:.0f} MB, "
            f"all {cost.all_megabytes:.0f} MB; "
            f"{cost.cpu_seconds / pages:.2f} CPU s a page; {cost.cpu_seconds / cost.seconds:.2f} cores busy"
        )


def flags(corpus: Corpus, work: Path) -> None:
    """The thresholds were chosen on the first, third, fifth... page. This reports on the others."""
    (scans := work / "scans").mkdir()
    made = {}
    for seed, scan in list(enumerate(corpus.scans))[1::2]:
        for kind, step, image in versions(render(scan.read_bytes(), 200).image, seed):
            image.save(scans / (name := f"{scan.stem} {kind} {step}.bmp"))
            made[name] = scan, kind
    read(scans, work / "out")
    pages, flagged = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for name, (scan, kind) in made.items():
        error = corpus.error(scan, work / "out" / name)
        result = DocumentResult.model_validate_json((work / "out" / name / "document.json").read_bytes())
        band = "under 3%" if error < 0.03 else "over 10%" if error > 0.1 else "between"
        for key in ((kind, band), ("all", band)):
            pages[key] += 1
            flagged[key] += result.status != "complete"
        if band != "between" and (result.status == "complete") == (band == "over 10%"):
            print(f"  misjudged: {name}, {error:.1%} wrong, {result.summary.pages} {list(result.summary.reasons)}")
    for kind in ("none", *STEPS, "all"):
        bands = ("over 10%", "between", "under 3%")
        print(f"{kind:15}", *(f"{band}: {flagged[kind, band]} of {pages[kind, band]} flagged;" for band in bands))


PARTS = {
    "speed": speed,
    "accuracy": accuracy,
    "olmocr": olmocr_bench,
    "formats": formats,
    "flags": flags,
    "memory": memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    arguments = parser.parse_args()
    if not (arguments.corpus / "score.py").exists() or not set(arguments.parts) <= set(PARTS):
        parser.error(f"name a corpus with --corpus, and any of {', '.join(PARTS)}")
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as work:
            PARTS[part](Corpus(arguments.corpus.resolve()), Path(work))


if __name__ == "__main__":
    main()
