"""The CPU time that a real vLLM's API process spends on a page, without and with the worker's settings for it.

The model is a tiny checkpoint of surya's shape, so the API process does all of its usual work and no GPU is needed.
"""

import argparse
import asyncio
import random
import string
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from PIL import Image

from devstack.harness.real_vllm.server import build_checkpoint, serving
from devstack.samples.files import A4, encode, full_page
from devstack.samples.replies import div
from pagefleet.config import Config, parse_config
from pagefleet.ocr.engines import surya
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.engines.served.engine import open_served
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.reader import PageReader
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import PageResult
from pagefleet.serving.command import ALLOCATOR, API_PROCESS_FLAGS

_WARM_UP_PAGES = 2


@dataclass
class Run:
    pages: list[PageResult]
    user_seconds: float
    system_seconds: float
    megabytes: float

    @property
    def seconds_a_page(self) -> float:
        return (self.user_seconds + self.system_seconds) / len(self.pages)


def long_reply(tokens: int) -> str:
    """Random words, so that loop detection sees no repetition and every context is unique to the checkpoint."""
    letters = random.Random(1).choices(string.ascii_lowercase + "àéü" + " " * 5, k=tokens - 200)
    third = len(letters) // 3
    parts = {
        "0 0 1000 330": letters[:third],
        "0 330 999 661": letters[third:-third],
        "0 661 888 1000": letters[-third:],
    }
    return "".join(div(f"<p>{''.join(part)}</p>", box) for box, part in parts.items())


def make_pages(count: int, scans: Path | None) -> list[bytes]:
    """All different, as real pages are, and all of A4's size at about 200 dpi."""
    if scans is None:
        return [encode(full_page(seed)) for seed in range(count)]
    files = sorted(scans.glob("*.jpg"))[:count]
    if len(files) < count:
        sys.exit(f"{scans} has fewer than {count} JPEG files.")
    return [encode(Image.open(file).resize(A4), "JPEG", quality=95) for file in files]


async def read_all(config: Config, url: str, api: psutil.Process, pages: list[bytes], *, tuned: bool) -> Run:
    model, timeouts = (
        config.model_named("surya").model_copy(update={"server": url}),
        ServerTimeouts(time.time() + 60, 600),
    )
    async with ProcessPool(1) as pool, open_served(surya.adapter(), model, pool, timeouts) as engine:
        engine.server.is_vllm = tuned  # Any other server is asked for one alternative to each token.

        async def read(files: list[bytes], options: Options) -> list[PageResult]:
            settings = config.settings_for(options)
            return await asyncio.gather(*(PageReader(engine).read(file, 1, settings) for file in files))

        await read(pages[:_WARM_UP_PAGES], Options(max_tokens=20, max_continuations=0))
        before = api.cpu_times()
        results = await read(pages[_WARM_UP_PAGES:], Options())
        after = api.cpu_times()
    return Run(results, after.user - before.user, after.system - before.system, api.memory_info().rss / 1e6)


def measure(checkpoint: Path, pages: list[bytes], *, tuned: bool) -> Run:
    model = {"engine": "surya", "weights": str(checkpoint), "page_seconds": 3600, "verify": "off"}
    config = parse_config({"models": {"surya": model}})
    without = () if tuned else (*API_PROCESS_FLAGS, *ALLOCATOR)
    with serving(config.model_named("surya"), checkpoint, without) as server:
        run = asyncio.run(read_all(config, server.url, psutil.Process(server.process.pid), pages, tuned=tuned))
    print(
        f"{'With' if tuned else 'Without'} the settings: {1000 * run.seconds_a_page:.0f} ms of CPU a page "
        f"({1000 * run.system_seconds / len(run.pages):.0f} ms in the kernel), {run.megabytes:.0f} MB at the end",
        flush=True,
    )
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=32, help="how many pages to send, all at once")
    parser.add_argument("--tokens", type=int, default=2400, help="the length of each reply")
    parser.add_argument("--scans", type=Path, help="a folder of JPEG files, in place of made-up pages")
    arguments = parser.parse_args()
    pages = make_pages(arguments.pages + _WARM_UP_PAGES, arguments.scans)
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = build_checkpoint(Path(folder), reply := long_reply(arguments.tokens))
        plain, tuned = (measure(checkpoint, pages, tuned=tuned) for tuned in (False, True))
    tokens = {page.diagnostics.get("tokens") for page in plain.pages + tuned.pages}
    if tokens != {len(reply) + 1} or [page.text for page in plain.pages] != [page.text for page in tuned.pages]:
        sys.exit(f"The pages were not all read completely and with the same text: they took {tokens} tokens.")
    before, after = ([block.confidence or 0 for page in run.pages for block in page.blocks] for run in (plain, tuned))
    gap = max(abs(one - other) for one, other in zip(before, after, strict=True))
    print(f"The text is the same. The blocks' confidences, {min(after)} to {max(after)}, differ by at most {gap:.4f}.")
    print(f"The API process takes {tuned.seconds_a_page / plain.seconds_a_page:.2f} of its CPU time without them.")


if __name__ == "__main__":
    main()
