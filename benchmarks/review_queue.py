"""The review app's speed on a large archive, through its real command, HTTP and Chromium. See docs/performance.md."""

import argparse
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from devstack.harness.browser import CHROMIUM, browser_page
from devstack.samples.doubtful import Sheet, ruling, store
from devstack.samples.files import encode
from pagefleet.review.routes import KEY_HEADER
from pagefleet.schemas.reasons import Reason

_CODES = ("smudged", "low_confidence", "ink_not_read", "lines_unread", "no_text", "mark_unclear")
_REPEATS = 15


def write_archive(folder: Path, files: int, pages_each: int) -> None:
    """Every page is flagged, and has 40 blocks with their lines and word boxes."""
    page, chance, sheet = ruling()[1][1], random.Random(1), Sheet()
    for block in page.blocks:
        for line in block.lines:
            sheet.line(*line.bbox[:2], line.text)
    image = sheet.image.convert("1")
    frames = {"save_all": True, "append_images": [image] * (pages_each - 1), "compression": "group4"}
    (scan := folder / "scan.tif").write_bytes(encode(image, "TIFF", **frames))
    # The blocks are the same on every page, and are serialised only once.
    blocks, page.blocks = page.model_dump_json(include={"blocks"})[1:-1], []
    for index in range(files):
        changes = (
            {"page": number, "risk": chance.random() ** 3, "reasons": [Reason(code=chance.choice(_CODES), message="")]}
            for number in range(1, pages_each + 1)
        )
        pages = [page.model_copy(update=change) for change in changes]
        store(folder / "results", name := f"series-{index % 50}/volume-{index:06}.tif", scan, pages)
        file = folder / "results" / name / "document.json"
        file.write_text(file.read_text().replace('"blocks":[]', blocks))


@contextmanager
def running_app(folder: Path) -> Iterator[tuple[str, httpx.Client, psutil.Process]]:
    command = [sys.executable, "-m", "pagefleet", "review", str(folder / "results"), "--port", "0"]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as app:
        try:
            assert app.stdout
            address = app.stdout.readline().decode().strip()
            base, _, key = address.partition("?key=")
            with httpx.Client(base_url=f"{base}api/", headers={KEY_HEADER: key}, trust_env=False, timeout=60) as http:
                yield address, http, psutil.Process(app.pid)
        finally:
            app.send_signal(signal.SIGTERM)


def median_ms(action: Callable[[], object]) -> str:
    def once() -> float:
        started = time.monotonic()
        action()
        return time.monotonic() - started

    return f"{1000 * statistics.median(once() for _ in range(_REPEATS)):.0f} ms"


def wait_for_index(http: httpx.Client) -> None:
    for _ in range(3600):
        if not http.get("progress").json()["indexing"]["isFirstPass"]:
            return
        time.sleep(1)
    raise TimeoutError


def measure_requests(http: httpx.Client) -> None:
    requests: dict[str, tuple[str, dict[str, str]]] = {
        "the first 100 rows": ("queue", {}),
        "100 rows near the end": ("queue", {"after": '[5990, "", "", 0]'}),
        "a filter by reason": ("queue", {"reason": _CODES[0]}),
        "a name that matches nothing": ("queue", {"name": "nowhere"}),
        "the progress and the counts by reason": ("progress", {}),
    }
    for label, (route, query) in requests.items():
        print(f"  {label}: {median_ms(lambda: http.get(route, params=query).raise_for_status())}")  # noqa: B023


def measure_browser(address: str) -> None:
    with browser_page(1366, 768, loopback=True) as page:
        started = time.monotonic()
        page.goto(address)
        page.wait_for_selector(".sheet img")
        print(f"  Chromium shows the worst page and its scan after {time.monotonic() - started:.1f} s")
        waits = []
        for _ in range(_REPEATS):
            page.wait_for_timeout(2000)  # A person looks at the page, and meanwhile the next is fetched.
            title, started = page.title(), time.monotonic()
            page.keyboard.press("a")
            page.wait_for_function("title => document.title !== title && !!document.images[0]", arg=title)
            waits.append(time.monotonic() - started)
        print(f"  from accepting a page to the next one's scan: {1000 * statistics.median(waits):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--pages-each", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        write_archive(folder := Path(work), arguments.files, arguments.pages_each)
        megabytes = sum(file.stat().st_size for file in folder.rglob("document.json")) / 1e6
        pages = arguments.files * arguments.pages_each
        print(f"{pages:,} flagged pages in {arguments.files:,} files, {megabytes:,.0f} MB")
        for start in ("first", "second"):
            started = time.monotonic()
            with running_app(folder) as (address, http, process):
                left = http.get("progress").json()["left"]
                print(f"The {start} start answers after {time.monotonic() - started:.1f} s, with {left:,} pages queued")
                print(f"  the first 100 rows, just after the start: {median_ms(lambda: http.get('queue'))}")
                wait_for_index(http)
                cpu = sum(process.cpu_times()[:2])
                print(f"  all files are looked at after {time.monotonic() - started:.0f} s ({cpu:.0f} s of CPU)")
                if start == "second":
                    measure_requests(http)
                    if CHROMIUM:
                        measure_browser(address)
                    print(f"  the server holds {process.memory_info().rss / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
