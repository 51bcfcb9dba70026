"""Each export's time, memory and size by page count, and the review page in a browser. See docs/performance.md."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pikepdf

from benchmarks.embedded_engine import run
from devstack.harness.browser import CHROMIUM, browser_page
from devstack.samples.files import SCANS, encode, full_page, grainy
from pagefleet.config import Limits, load_config
from pagefleet.documents import file_sha256, open_document
from pagefleet.documents.sandboxed import open_sandboxed
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.verdict import judge
from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.results.spool import temporary_spool
from pagefleet.run.result_folders import write_result
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.options import Options
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult

_WARNING = Reason(code="low_confidence", message="One page in twenty is flagged.")


def write_scan(path: Path, jpeg: bytes, pages: int) -> None:
    """Each page has an image of its own."""
    shape = {"Width": 1654, "Height": 2339, "BitsPerComponent": 8, "ColorSpace": pikepdf.Name.DeviceGray}
    with pikepdf.new() as pdf:
        for number in range(pages):
            data = jpeg + str(number).encode()
            page = pdf.add_blank_page(page_size=(595, 842))
            image = pdf.make_stream(data, Subtype=pikepdf.Name.Image, Filter=pikepdf.Name.DCTDecode, **shape)
            page.Resources = pikepdf.Dictionary(XObject=pikepdf.Dictionary(Scan=image))
            page.Contents = pdf.make_stream(b"595 0 0 842 0 0 cm /Scan Do")
        pdf.save(path)


def store_result(folder: Path, scan: Path, page: PageResult, count: int) -> None:
    settings = load_config(None).settings_for(Options(formats=["json"]))
    facts = DocumentFacts("id", scan.name, scan.as_uri(), settings, file_sha256(scan), count)
    with temporary_spool() as pages:
        for number in range(1, count + 1):
            flag = {"status": "suspect", "reasons": [_WARNING]} if number % 20 == 0 else {"status": "ok", "reasons": []}
            pages.add(page.model_copy(update={"page": number, **flag}))
        write_result(folder, assemble(facts, pages.summaries), pages, partial(open_sandboxed, scan, Limits()))


def browse(path: Path) -> str:
    with browser_page() as page:
        started = time.monotonic()
        page.goto(path.as_uri())
        loaded = time.monotonic()
        page.keyboard.type("j" * 20)
        stepped = time.monotonic()
        page.uncheck("nav input[value=ok]")
        times = loaded - started, (stepped - loaded) / 20, time.monotonic() - stepped
    return "opens in {:.1f} s; {:.2f} s to the next page; {:.2f} s to filter".format(*times)


def main() -> None:
    jpeg = encode(grainy(full_page(), 2), "JPEG", quality=50)
    page = judge(1, "paddle", read_page(jpeg))
    with open_document(SCANS / "table.tif", Limits()) as document:
        page.blocks += [block for block in read_page(document.page_file(1)).blocks if block.label == "Table"]
    print(
        f"A page has {sum(len(block.text.split()) for block in page.blocks)} words and {len(jpeg) // 1000} KB of scan."
    )
    for count in map(int, sys.argv[1:] or (1000, 5000)):
        with tempfile.TemporaryDirectory() as work:
            write_scan(scan := Path(work, "scan.pdf"), jpeg, count)
            store_result(folder := Path(work, "result"), scan, page, count)
            for name, file_name in FILE_NAMES.items():
                cost, path = run("pagefleet", "export", folder, "--format", name), folder / file_name
                size = sum(file.stat().st_size for file in ([path] if path.is_file() else path.glob("*")))
                figures = f"{cost.seconds:6.1f} s, {cost.all_megabytes:4.0f} MB at most; writes {size / 1e6:.1f} MB"
                print(f"{count:5} {name:5} {figures}", flush=True)
            if CHROMIUM:
                print(f"{count:5} the review page {browse(folder / 'document.html')}")


if __name__ == "__main__":
    main()
