"""The AWS bill for a batch, a trickle of single files and an idle stack, on the in-memory AWS. See docs/cost.md."""

import argparse
import io
import random
from collections import Counter
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import pikepdf
import psutil
from PIL import Image

from benchmarks.aws_meter import USD_PER_MILLION, Meter, metering, priced
from devstack.samples.files import CORPUS
from devstack.samples.prose import prose
from devstack.simulation.stack import MemoryStack, open_memory_world
from devstack.simulation.workers import Workers
from devstack.simulation.world import World
from lambdas.pipeline.batches.aws_cost import USD_A_PULL, USD_AN_IMAGE_MONTH
from pagefleet.config import parse_config

PAGES = 10
_DAY, _MONTH = 86_400, 30 * 86_400
_USD_PER_ALARM_METRIC, _USD_PER_SECRET = 0.10, 0.40
# Each event source mapping keeps five long polls of 20 s open.
_POLLS_PER_SECOND = 5 / 20


def scanned_pdf(scans: list[bytes], number: int) -> bytes:
    """Ten real scans, each with a unique suffix so that nothing is shared or reused."""
    with pikepdf.new() as pdf, io.BytesIO() as file:
        for page_number in range(PAGES):
            jpeg = scans[(number + page_number) % len(scans)]
            image = Image.open(io.BytesIO(jpeg))
            space = pikepdf.Name.DeviceGray if image.mode == "L" else pikepdf.Name.DeviceRGB
            shape = {"Width": image.width, "Height": image.height, "BitsPerComponent": 8, "ColorSpace": space}
            data = jpeg + f"{number} {page_number}".encode()
            stream = pdf.make_stream(data, Subtype=pikepdf.Name.Image, Filter=pikepdf.Name.DCTDecode, **shape)
            page = pdf.add_blank_page()
            page.Resources = pikepdf.Dictionary(XObject=pikepdf.Dictionary(Scan=stream))
            page.Contents = pdf.make_stream(b"612 0 0 792 0 0 cm /Scan Do")
        pdf.save(file)
        return file.getvalue()


class UnevenWorkers(Workers):
    """Pages take 10 to 30 s, so that results come one by one and not in rounds."""

    def __init__(self) -> None:
        paragraphs, self._random = [prose(400, number) for number in range(6)], random.Random(1)
        blocks = [{"label": "Text", "bbox": [0, 0, 9, 9], "text": one, "html": f"<p>{one}</p>"} for one in paragraphs]
        super().__init__(boot_seconds=200, more={"text": "\n\n".join(paragraphs), "blocks": blocks})

    def seconds_for_a_page(self) -> float:
        return self._random.uniform(10, 30)


def children_cpu_seconds() -> float:
    """Of the sandbox that opens files."""
    seconds = sum(psutil.Process().cpu_times()[2:4])
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:2]) * ("opener" in child.cmdline())
    return seconds


def _world(gather_seconds: int = 0) -> AbstractContextManager[World[MemoryStack]]:
    models = {"ocr": {"engine": "surya", "fleet": {"gather_seconds": gather_seconds}}}
    return open_memory_world(
        parse_config({"models": models, "allowed_sources": ["s3://scans/"]}), None, UnevenWorkers()
    )


def backlog(scans: list[bytes], files: int) -> dict[str, float]:
    with _world() as world:
        for number in range(files):
            world.stack.s3.put_object("scans", f"rulings/2024/{number:06}.pdf", scanned_pdf(scans, number))
        uploaded = sum(one.size for one in world.stack.s3.buckets["scans"].values())
        with metering(world, children_cpu_seconds) as meter:
            batch = world.api("POST", "/v1/batches", json={"source": "s3://scans/"})["id"]
            while (view := world.api("GET", f"/v1/batches/{batch}"))["status"] == "running":
                world.run(30, step=1)
        assert (view["files"], len(world.workers.read)) == ({"complete": files}, PAGES * files)
        return _figures(meter, files, uploaded, world.worker_seconds)


def trickle(scans: list[bytes], files: int, gather_seconds: int) -> dict[str, float]:
    """Files come to the inbox evenly, at 500 a day."""
    with _world(gather_seconds) as world, metering(world, children_cpu_seconds) as meter:
        uploaded = 0
        for number in range(files):
            uploaded += len(content := scanned_pdf(scans, number))
            world.stack.s3.put_object(world.stack.bucket, f"inbox/{number}.pdf", content)
            meter.units["SQS requests"] += 1
            world.run(_DAY / 500, step=2)
        assert world.run(gather_seconds + 3600, lambda: len(world.workers.read) == PAGES * files, step=2)
        world.run(120, step=2)
        return _figures(meter, files, uploaded, world.worker_seconds)


def _figures(meter: Meter, files: int, uploaded: int, worker_seconds: float) -> dict[str, float]:
    scaled = {name: 1000 * meter.units[name] / (PAGES * files) for name in USD_PER_MILLION}
    return scaled | {
        "AWS, dollars": sum(priced(Counter(scaled)).values()),
        "Worker seconds": 1000 * worker_seconds / (PAGES * files),
        "Bytes to workers, for each byte uploaded": meter.bytes_to_workers / uploaded,
        "Pulls of the image, in the whole run": len(meter.hosts_that_pulled),
        "ECR's pulls, dollars for the whole run": len(meter.hosts_that_pulled) * USD_A_PULL,
    }


def idle_month() -> dict[str, float]:
    with _world() as world:
        world.run(600, step=60)
        with metering(world) as meter:
            world.run(6 * 3600, step=60)
        template = world.stack.template
        alarms = template.of_type("AWS::CloudWatch::Alarm").values()
        metrics = sum(sum("MetricStat" in one for one in alarm.get("Metrics", [])) or 1 for alarm in alarms)
        polls = len(world.stack.pollers) * _POLLS_PER_SECOND * _MONTH
    return {
        f"Alarms, on {metrics} metrics": metrics * _USD_PER_ALARM_METRIC,
        "Lambda's polls of empty queues": polls * USD_PER_MILLION["SQS requests"] / 1e6,
        "The sweep": sum(priced(meter.units).values()) * _MONTH / (6 * 3600),
        "The secret": _USD_PER_SECRET,
        "One image in ECR": USD_AN_IMAGE_MONTH,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=Path, default=CORPUS / "accuracy", help="A folder with JPEG scans.")
    parser.add_argument("--files", type=int, default=500)
    arguments = parser.parse_args()
    if not (scans := [path.read_bytes() for path in sorted(arguments.scans.glob("*.jpg"))]):
        parser.error(f"There is no .jpg file in {arguments.scans}. Name a folder with --scans.")
    columns = {
        "A batch": backlog(scans, arguments.files),
        "A trickle": trickle(scans, 42, 0),
        "A trickle, coalesced for an hour": trickle(scans, 42, 3600),
    }
    print(f"| For 1,000 pages | {' | '.join(columns)} |\n|---|---|---|---|")
    for name in columns["A batch"]:
        values = (one[name] for one in columns.values())
        cells = (f"{value:,.{0 if value > 10 or isinstance(value, int) else 3}f}" for value in values)
        print(f"| {name} | {' | '.join(cells)} |")
    idle = idle_month()
    print("\n| An idle month | Dollars |\n|---|---|")
    for name, usd in (idle | {"Total": sum(idle.values())}).items():
        print(f"| {name} | {usd:.2f} |")


if __name__ == "__main__":
    main()
