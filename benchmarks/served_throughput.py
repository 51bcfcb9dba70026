"""Our worker on a simulated server: against surya's own client, and with verification. See docs/performance.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.simulated_server import SLOTS
from benchmarks.true_replies import true_replies
from devstack.harness.commands import eventually, free_port
from devstack.harness.worker import one_worker
from devstack.samples.files import CHECKOUT, CORPUS
from pagefleet.config import Limits
from pagefleet.documents import open_document
from pagefleet.errors import DocumentError

PAGE_SECONDS = 19
IN_FLIGHT = SLOTS * 5 // 4
_STALL_SECONDS = 600


@dataclass
class Run:
    cpu_seconds: float = 0
    read: int = 0
    megabytes: list[tuple[int, float]] = field(default_factory=list)
    """The memory of all the client's processes, by pages done."""
    modes: Counter[str] = field(default_factory=Counter)
    """How many pages got each mode of verification."""


@contextmanager
def simulated_server(page_seconds: float, tokens_per_chunk: int, *replies: Path) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.simulated_server", str(port), str(page_seconds), str(tokens_per_chunk)]

    def is_up() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
        return False

    with subprocess.Popen([*command, *replies], cwd=CHECKOUT) as server:
        try:
            eventually(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def run_ours(url: str, page_files: list[bytes], pages: int, verify: str) -> Run:
    """Through the real SDK loop, with twice the slots submitted at any time, as dispatch keeps them."""
    run, statuses, cpu = Run(), Counter[str](), dict[int, float]()
    config = {"models": {"surya": {"engine": "surya", "server": f"{url}/v1", "fleet": {"pages_per_worker": SLOTS}}}}
    with tempfile.TemporaryDirectory() as folder, one_worker(config, Path(folder)) as fleet:
        # An empty job boots the worker, so that its imports are not counted. Neither are those of surya's client.
        fleet.endpoint.jobs.submit({}, {})
        eventually(lambda: fleet.endpoint.jobs.counts()["FAILED"])
        worker = psutil.Process(next(iter(fleet.endpoint.workers.values())).process.pid)
        at_boot, last_result = sum(worker.cpu_times()[:2]), time.monotonic()
        while statuses.total() < pages:
            while len(fleet.pages) < min(pages, statuses.total() + 2 * SLOTS):
                fleet.submit(page_files[len(fleet.pages) % len(page_files)], verify=verify)
            time.sleep(0.5)
            while fleet.results:
                _, page = fleet.results.popitem()
                statuses[page.status] += 1
                run.modes[page.verification.mode if page.verification else "none"] += 1
                last_result = time.monotonic()
            if time.monotonic() - last_result > _STALL_SECONDS:
                sys.exit(f"The worker stalled after {statuses}")
            family = [worker, *worker.children(recursive=True)]
            cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in family}
            run.megabytes.append((statuses.total(), sum(process.memory_info().rss for process in family) / 2**20))
    # A made-up block may lie over an empty part of the scan, which rightly makes its page suspect.
    run.cpu_seconds, run.read = sum(cpu.values()) - at_boot, statuses["ok"] + statuses["suspect"]
    return run


def run_suryas(url: str, scans: list[Path], pages: int) -> Run:
    env = {
        "SURYA_INFERENCE_BACKEND": "vllm",
        "SURYA_INFERENCE_URL": f"{url}/v1",
        "SURYA_INFERENCE_AUTOSTART": "false",
        "SURYA_INFERENCE_PARALLEL": str(IN_FLIGHT),
        "HF_HUB_OFFLINE": "1",
    }
    command = [sys.executable, "-m", "benchmarks.surya_client", str(pages), *map(str, scans)]
    printed = subprocess.check_output(command, cwd=CHECKOUT, env=os.environ | env, timeout=_STALL_SECONDS + 5 * pages)
    figures = json.loads(printed.splitlines()[-1])
    return Run(figures["cpu"], figures["read"])


def measure(url: str, run: Run, pages: int) -> dict[str, float]:
    """The steady state lasts from when every slot has been used twice until the last page gets a slot."""
    record: list[dict[str, Any]] = httpx.get(f"{url}/record").json()
    starts = sorted(request["start"] for request in record if request["kind"] in ("page", "loop"))
    first, last = starts[2 * SLOTS], starts[-1]
    busy = sum(max(0, min(last, request["end"]) - max(first, request["start"])) for request in record)
    finished = sum(request["kind"] in ("page", "retry") and first < request["end"] <= last for request in record)
    thrown_away = sum(request["tokens"] for request in record if request["kind"] == "loop")
    return {
        "pages read": run.read,
        "pages a second, steady state": finished / (last - first),
        "pages a second, whole run": pages / (max(request["end"] for request in record) - starts[0]),
        "slots busy, steady state, %": 100 * busy / (SLOTS * (last - first)),
        "tokens thrown away, %": 100 * thrown_away / sum(request["tokens"] for request in record),
        "client CPU seconds a page": run.cpu_seconds / pages,
    }


def first_pages(folder: Path) -> dict[Path, bytes]:
    found = {}
    for path in sorted(filter(Path.is_file, folder.resolve().glob("*"))):
        with suppress(DocumentError), open_document(path, Limits()) as document:
            found[path] = document.page_file(1)
    return found or sys.exit(f"There are no scans in {folder}. Name a folder of them with --scans.")


def compare(scans: dict[Path, bytes], pages: int, tokens_per_chunk: int) -> None:
    with simulated_server(PAGE_SECONDS, tokens_per_chunk) as url:
        ours = measure(url, run_ours(url, list(scans.values()), pages, "off"), pages)
    with simulated_server(PAGE_SECONDS, tokens_per_chunk) as url:
        theirs = measure(url, run_suryas(url, list(scans), pages), pages)
    print(f"{pages} pages from {len(scans)} scans\n{'':32}{'pagefleet':>10}{'surya':>10}{'ratio':>8}")
    for name in ours:
        print(f"{name:32}{ours[name]:10.3f}{theirs[name]:10.3f}{ours[name] / theirs[name]:8.3f}", flush=True)


def weigh_verification(scans: dict[Path, bytes], pages: int, tokens_per_chunk: int, page_seconds: float) -> None:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        (replies := Path(folder, "replies.json")).write_text(json.dumps(true_replies(scans.values())))
        for verify in ("off", "auto"):
            with simulated_server(page_seconds, tokens_per_chunk, replies) as url:
                run = run_ours(url, list(scans.values()), pages, verify)
                figures[verify] = measure(url, run, pages)
    print(f"Verification: {pages} pages of {page_seconds:g} s\n{'':32}{'auto':>10}{'off':>10}{'ratio':>8}")
    for name, off in figures["off"].items():
        print(f"{name:32}{figures['auto'][name]:10.3f}{off:10.3f}{figures['auto'][name] / off:8.3f}")
    print("With auto:", ", ".join(f"{count / pages:.0%} {mode}" for mode, count in run.modes.most_common()), flush=True)


def watch_memory(scans: dict[Path, bytes], pages: int) -> None:
    """On a faster server, since only the number of pages matters here."""
    with simulated_server(PAGE_SECONDS / 4, tokens_per_chunk=24) as url:
        run = run_ours(url, list(scans.values()), pages, "off")
    print(f"Memory of the worker and its processes, {run.read} of {pages} pages read")
    for end in range(pages // 5, pages + 1, pages // 5):
        samples = [megabytes for done, megabytes in run.megabytes if end - pages // 5 < done <= end]
        print(f"  to page {end:5}: median {statistics.median(samples):5.0f} MB, most {max(samples):5.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=Path, default=CORPUS / "accuracy", help="a folder of real scans")
    parser.add_argument("--pages", type=int, default=500, help="for the comparison, at least 100; 0 skips it")
    parser.add_argument("--memory-pages", type=int, default=2000, help="0 skips the memory run")
    parser.add_argument("--verify-pages", type=int, default=500, help="at least 100; 0 skips the run with verification")
    parser.add_argument("--page-seconds", type=float, default=PAGE_SECONDS, help="in the run with verification")
    parser.add_argument("--tokens-per-chunk", type=int, default=2, help="speculative decoding gives 1 to 3")
    arguments = parser.parse_args()
    if arguments.pages:
        compare(first_pages(arguments.scans), max(100, arguments.pages), arguments.tokens_per_chunk)
    if arguments.verify_pages:
        count = max(100, arguments.verify_pages)
        weigh_verification(first_pages(arguments.scans), count, arguments.tokens_per_chunk, arguments.page_seconds)
    if arguments.memory_pages:
        watch_memory(first_pages(arguments.scans), max(100, arguments.memory_pages))
