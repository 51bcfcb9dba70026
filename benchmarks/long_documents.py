"""Documents of 100 to 10,000 pages through the real handlers, on the in-memory AWS. See docs/performance.md."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from devstack.samples.files import CHECKOUT
from devstack.samples.long_pdfs import SHAPES, long_pdf
from devstack.samples.prose import prose
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from pagefleet.config import Limits, parse_config
from pagefleet.documents import open_document

CONFIG = {"models": {"ocr": {"engine": "surya", "fleet": {"max_workers": 10}}}}
FUNCTIONS = ("split", "dispatch", "collect", "assemble", "sweep")


def write_scan(path: Path, pages: int) -> None:
    """Each page has an image of its own, of about 100 KB."""
    with long_pdf(pages, side=440) as pdf:
        pdf.save(path)


def copying_milliseconds(pages: int, shape: str) -> float:
    """The CPU time to open a file and copy out all its pages, for each page. The images are tiny."""
    with tempfile.TemporaryDirectory() as folder:
        with long_pdf(pages, shape) as pdf:
            pdf.save(path := Path(folder, "long.pdf"))
        start = time.process_time()
        with open_document(path, Limits()) as document:
            for number in range(1, pages + 1):
                document.page_file(number)
        return 1000 * (time.process_time() - start) / pages


def peak_megabytes(process: psutil.Process) -> float:
    with suppress(OSError):
        return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return process.memory_info().rss / 2**20


def measure(scan: Path, pages: int) -> dict[str, float]:
    paragraphs = [prose(400, number) for number in range(6)]
    blocks = [{"label": "Text", "bbox": [0, 0, 9, 9], "text": text, "html": f"<p>{text}</p>"} for text in paragraphs]
    workers = Workers(boot_seconds=200, more={"text": "\n\n".join(paragraphs), "blocks": blocks})
    with (
        open_memory_world(parse_config(CONFIG), None, workers, scan.parent) as world,
        scan.open("rb") as content,
        patch("pagefleet.documents.sandboxed._Opener.end"),  # Keep the opener process alive, to measure it.
    ):
        stack, before = world.stack, psutil.Process().memory_info().rss / 2**20
        stack.s3.put_object(stack.bucket, "inbox/scan.pdf", content)
        world.settle()
        (job,) = world.api("GET", "/v1/jobs")["jobs"]
        assert world.finish(job["id"], within=7200) == ["complete"]
        assert len(workers.read) == pages
        (opener,) = (child for child in psutil.Process().children() if "opener" in child.cmdline()[-1])
        figures = {f"{name}, CPU seconds": sum(stack.cpu_seconds[name]) for name in FUNCTIONS}
        figures["split, CPU seconds"] += sum(opener.cpu_times()[:2])
        calls = sum(stack.faults.calls[name] for name in FUNCTIONS)
        return figures | {
            "Calls to AWS and RunPod": calls,
            "Calls per page": calls / pages,
            "Memory at the start, MB": before,
            "Peak of all functions and the fakes, MB": peak_megabytes(psutil.Process()),
            "Peak of split's opening process, MB": peak_megabytes(opener),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=int, nargs="*", default=[100, 1000, 10_000])
    parser.add_argument("--scan", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.scan:
        print(json.dumps(measure(arguments.scan, arguments.pages[0])))
        return
    columns = []
    for pages in arguments.pages:
        with tempfile.TemporaryDirectory() as folder:
            write_scan(scan := Path(folder, "scan.pdf"), pages)
            # A new process for each size, so that peak memory is measured separately.
            command = [sys.executable, "-m", "benchmarks.long_documents", str(pages), "--scan", str(scan)]
            figures = json.loads(subprocess.check_output(command, cwd=CHECKOUT, timeout=3600))
            columns.append({"The file, MB": scan.stat().st_size / 2**20, **figures})
    sizes, rule = " | ".join(f"{pages:,}" for pages in arguments.pages), f"|{'---|' * (len(columns) + 1)}"
    print(f"| Pages | {sizes} |\n{rule}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{one[name]:,.{int(one[name] < 100)}f}' for one in columns)} |")
    print(f"\n| CPU ms to copy out a page, by pages in the file | {sizes} |\n{rule}")
    for shape in SHAPES:
        print(f"| {shape} | {' | '.join(f'{copying_milliseconds(pages, shape):.1f}' for pages in arguments.pages)} |")


if __name__ == "__main__":
    main()
