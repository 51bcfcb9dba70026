"""Batches of 2,000 and 20,000 one-page files through the real handlers, on the in-memory AWS. See docs/batches.md."""

import argparse
import tracemalloc
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from PIL import Image

from benchmarks.aws_meter import metering
from devstack.samples.files import encode
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.pipeline.batches import step as batches
from pagefleet.config import parse_config

CONFIG = {"models": {"ocr": {"engine": "surya"}}, "allowed_sources": ["s3://scans/"]}


def measure(files: int) -> dict[str, float]:
    peaks, sizes, step = [0], [0], batches._step

    def traced(services: Any, batch: Any, step: Callable[..., None] = step) -> None:
        tracemalloc.start()
        step(services, batch)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        sizes.append(len(services.batches.progress(batch).model_dump_json()))

    with open_memory_world(parse_config(CONFIG), None, Workers(200, 10)) as world:
        scan = encode(Image.new("L", (8, 8), 255), "TIFF")
        for number in range(files):
            world.stack.s3.put_object("scans", f"{number:06}.tif", scan + str(number).encode())
        with metering(world) as meter, patch.object(batches, "_step", traced):
            batch = world.api("POST", "/v1/batches", json={"source": "s3://scans/"})["id"]
            assert world.run(86_400, lambda: world.api("GET", f"/v1/batches/{batch}")["status"] != "running", step=10)
        report = world.http.get(world.api("GET", f"/v1/batches/{batch}")["report"]["report.json"]).json()
        assert len(report["files"]) == report["totals"]["files"]["complete"] == len(world.workers.read) == files
    return {
        "Calls to AWS and RunPod per file": meter.calls / files,
        "The most calls of any one invocation": max(meter.most_calls.values()),
        "The most memory that a batch's step took, MB": max(peaks) / 2**20,
        "The batch's state at its largest, KB": max(sizes) / 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=int, nargs="*", default=[2000, 20_000])
    counts = parser.parse_args().files
    columns = [measure(files) for files in counts]
    print(f"| Files | {' | '.join(f'{files:,}' for files in counts)} |\n|{'---|' * (len(columns) + 1)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{one[name]:,.{int(one[name] < 100)}f}' for one in columns)} |")


if __name__ == "__main__":
    main()
