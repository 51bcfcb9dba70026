"""The memory and time of `pagefleet dataset` by page count, checked with DuckDB. See docs/performance.md."""

import sys
import tempfile
from pathlib import Path

import duckdb

from benchmarks.embedded_engine import run
from devstack.samples.prose import prose
from pagefleet.config import load_config
from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import Block, PageResult

_PARAGRAPHS, _CHARACTERS = 4, 500
_LONG = 1000  # Pages in a long document.
# A folder for each page would take 4 GB of disk at a million.
_MOST_FOLDERS = 100_000


def page(number: int) -> PageResult:
    texts = [prose(_CHARACTERS, f"{number}/{index}") for index in range(_PARAGRAPHS)]
    blocks = [Block(label="Text", bbox=(0, 0, 9, 9), text=text, html=f"<p>{text}</p>") for text in texts]
    return PageResult(page=number, status="ok", text="\n\n".join(texts), blocks=blocks, model="paddle", risk=0.01)


def store_results(folder: Path, documents: int, pages: int) -> None:
    """Every result is a link to the same file."""
    facts = DocumentFacts("id", "scan.pdf", None, load_config(None).settings_for(Options()), "0" * 64, pages)
    (original := folder / "original").write_text(assemble(facts, map(page, range(1, pages + 1))).model_dump_json())
    for number in range(documents):
        (folder / str(number)).mkdir()
        (folder / str(number) / RESULT_FILE).symlink_to(original)


def main() -> None:
    counts = list(map(int, sys.argv[1:] or (10_000, 100_000, 1_000_000)))
    for count, pages in [
        *((count, 1) for count in counts if count <= _MOST_FOLDERS),
        *((one, _LONG) for one in counts),
    ]:
        with tempfile.TemporaryDirectory() as work:
            store_results(Path(work), count // pages, pages)
            cost = run("pagefleet", "dataset", work, "--out", out := Path(work, "pages.parquet"))
            counted = duckdb.read_parquet(str(out)).aggregate("count(*), count(DISTINCT (result, page))").fetchall()
            assert counted == [(count, count)], counted
            figures = f"{cost.largest_megabytes:4.0f} MB at most, {count / cost.cpu_seconds:,.0f} pages a CPU second"
            print(f"{count:9,} pages in documents of {pages:5,}: {figures}", flush=True)


if __name__ == "__main__":
    main()
