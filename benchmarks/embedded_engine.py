"""The paddle engine through the command line: against other OCR programs, on long files, and on degraded pages.

It needs a corpus: a folder with `accuracy/` (one-page scans, each with its transcription as NAME.txt), `formats/`,
and a `score.py` that has `error_rate(truth, text)`. See docs/performance.md.
"""

import argparse
import os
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
from devstack.samples.files import CHECKOUT, CORPUS
from pagefleet.documents.render import render
from pagefleet.schemas.results import DocumentResult

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENCV_FOR_THREADS_NUM"), "1")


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


PARTS = {"speed": speed, "formats": formats, "flags": flags, "memory": memory}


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
