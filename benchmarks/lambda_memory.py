"""The memory and time of split and assemble at one lambda_memory_mb, on real, large and long files, in all formats."""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from PIL import Image

from benchmarks.lambda_instance import Instance
from benchmarks.long_documents import write_scan
from devstack.samples.files import CORPUS, encode, full_page
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from pagefleet.cloud.names import FILE_OPENERS
from pagefleet.config import parse_config
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.results.load import load_result
from pagefleet.schemas.formats import FILE_NAMES

_A4, _A3, _A0 = (8.27, 11.69), (11.69, 16.54), (33.11, 46.81)
Maker = Callable[[Path], list[Path]]


def real_files(corpus: Path, _folder: Path) -> list[Path]:
    found = (path for name in ("formats", "bench/pdfs", "accuracy") for path in sorted((corpus / name).rglob("*.*")))
    return [path for path in found if path.suffix not in (".txt", ".json") and "user_password" not in path.name]


def enlarged(corpus: Path, inches: tuple[float, float], dpi: int, mode: str, name: str, **options: Any) -> Maker:
    """A real scan, with a scanner's grain at the new size so that it compresses no better than a real one."""

    def make(folder: Path) -> list[Path]:
        scan = Image.open(min((corpus / "pages").glob("*.jpg"))).convert("L")
        scan = scan.resize((round(inches[0] * dpi), round(inches[1] * dpi)))
        if mode == "1":
            scan = scan.convert("1", dither=Image.Dither.NONE)
        else:
            shades, random = np.asarray(scan).clip(0, 248), np.random.default_rng(0)
            grainy = (shades + random.integers(0, 8, shades.shape, np.uint8) for _ in mode)
            scan = Image.merge(mode, list(map(Image.fromarray, grainy)))
        more = [scan.copy() for _ in range(options.get("pages", 1) - 1)]
        scan.save(folder / name, dpi=(dpi, dpi), append_images=more, **options)
        return [folder / name]

    return make


def long_pdf(pages: int, folder: Path) -> list[Path]:
    write_scan(folder / "long.pdf", pages)
    return [folder / "long.pdf"]


def cases(corpus: Path) -> dict[str, Maker]:
    scan = partial(enlarged, corpus)
    return {
        "Real files": partial(real_files, corpus),
        "A4, 300 dpi, colour, TIFF of 10 pages": scan(_A4, 300, "RGB", "a.tif", pages=10),
        "A4, 300 dpi, colour, JPEG 2000": scan(_A4, 300, "RGB", "a.jp2", quality_layers=[20]),
        "A4, 600 dpi, colour, PDF": scan(_A4, 600, "RGB", "a.pdf", quality=90),
        "A4, 600 dpi, colour, JPEG": scan(_A4, 600, "RGB", "a.jpg", quality=90),
        "A4, 600 dpi, grey, PNG": scan(_A4, 600, "L", "a.png", compress_level=1),
        "A4, 600 dpi, colour, TIFF": scan(_A4, 600, "RGB", "a.tif"),
        "A4, 600 dpi, colour, TIFF of 2 pages": scan(_A4, 600, "RGB", "a.tif", pages=2),
        "A3, 600 dpi, colour, TIFF of 2 pages": scan(_A3, 600, "RGB", "a.tif", pages=2),
        "A0, 300 dpi, black and white, TIFF": scan(_A0, 300, "1", "a.tif", compression="group4"),
        "PDF of 1,000 pages": partial(long_pdf, 1000),
        "PDF of 10,000 pages": partial(long_pdf, 10_000),
    }


def losses(result: Path) -> Iterator[str]:
    document, setting = load_result(result), "lambda_memory_mb"
    if document.error or "failed" in document.summary.pages:
        yield f"the {'file' if document.error else 'page'} ({', '.join(document.summary.reasons)})"
    for name, reason in (document.export_errors | document.export_notes).items():
        if name in document.export_errors or setting in reason.message:
            what = name if name in document.export_errors else f"{name}'s scans"
            cause = "memory" if "more memory" in reason.message else "time"
            yield f"{what} ({cause if setting in reason.message else reason.code})"


def measure(make: Maker, megabytes: int, reading: dict[str, Any]) -> list[str]:
    models = {"ocr": {"engine": "surya", "fleet": {"max_workers": 10}}}
    options = {"formats": list(FILE_NAMES), "text_layer": "auto"}
    config = parse_config({"models": models, "lambda_memory_mb": megabytes, "inbox": {"options": options}})
    with ExitStack() as cleanup:
        folder, lost = Path(cleanup.enter_context(tempfile.TemporaryDirectory())), Counter[str]()
        files = make(folder)
        world = cleanup.enter_context(open_memory_world(config, None, Workers(more=reading), folder))
        stack, instances = world.stack, []
        for name in FILE_OPENERS:
            instances.append(cleanup.enter_context(closing(Instance(world.function(name), stack, folder))))
            cleanup.enter_context(patch.object(world.function(name), "invoke", instances[-1].invoke))
        for number, path in enumerate(files):
            with path.open("rb") as content:
                stack.s3.put_object(stack.bucket, f"inbox/{number}", content)
            objects, key = stack.s3.buckets[stack.bucket], f"results/{number}/document.json"
            assert world.run(7200, partial(objects.__contains__, key), step=10), (folder / "log").read_text()[-3000:]
            lost.update(losses(objects[key].content))
        size = sum(path.stat().st_size for path in files) / 2**20
    return [
        f"{size:,.0f}" + (f" in {len(files)}" if len(files) > 1 else ""),
        *(f"{one.peak_mb:.0f} ({one.own_peak_mb:.0f}), {one.longest_seconds:.0f} s" for one in instances),
        ", ".join(what + (f" in {count}" if len(files) > 1 else "") for what, count in lost.items()) or "Nothing",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="Only the cases whose names contain one of these.")
    parser.add_argument("--megabytes", type=int, default=512)
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    arguments = parser.parse_args()
    if not arguments.corpus.is_dir():
        parser.error(f"There is no {arguments.corpus}. Name a folder with --corpus.")
    # The embedded engine's results are the largest, since they have a box for each word.
    page = read_page(encode(full_page()))
    reading = {"blocks": [json.loads(block.model_dump_json()) for block in page.blocks]}
    shape = {"text": "\n\n".join(block.text for block in page.blocks), "width": 1654, "height": 2339}
    print("| File | MB | split: MB (its own process), time | assemble | Lost |\n|---|---|---|---|---|")
    for name, make in cases(arguments.corpus).items():
        if any(part in name for part in arguments.only or [""]):
            print(f"| {name} | {' | '.join(measure(make, arguments.megabytes, reading | shape))} |", flush=True)


if __name__ == "__main__":
    main()
