"""Documents of 100 to 10,000 pages through the real handlers, on the in-memory AWS. See docs/performance.md."""

import argparse
import io
import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pikepdf
import psutil
from PIL import Image

from devstack.samples.files import CHECKOUT
from devstack.samples.prose import prose
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from pagefleet.config import parse_config

CONFIG = {"models": {"ocr": {"engine": "surya", "fleet": {"max_workers": 10}}}}
FUNCTIONS = ("split", "dispatch", "collect", "assemble", "sweep")


def write_scan(path: Path, pages: int) -> None:
    """Each page has an image of its own, of about 100 KB."""
    jpeg = io.BytesIO()
    Image.effect_noise((440, 440), 60).save(jpeg, "JPEG")
    shape = {"Width": 440, "Height": 440, "BitsPerComponent": 8, "ColorSpace": pikepdf.Name.DeviceGray}
    with pikepdf.new() as pdf:
        for number in range(pages):
            data = jpeg.getvalue() + str(number).encode()
            image = pdf.make_stream(data, Subtype=pikepdf.Name.Image, Filter=pikepdf.Name.DCTDecode, **shape)
            page = pdf.add_blank_page()
            page.Resources = pikepdf.Dictionary(XObject=pikepdf.Dictionary(Scan=image))
            page.Contents = pdf.make_stream(b"612 0 0 792 0 0 cm /Scan Do")
        pdf.save(path)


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
    print(f"| Pages | {' | '.join(f'{pages:,}' for pages in arguments.pages)} |\n|{'---|' * (len(columns) + 1)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{one[name]:,.{int(one[name] < 100)}f}' for one in columns)} |")


if __name__ == "__main__":
    main()
