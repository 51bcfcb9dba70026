"""A PDF put in the local stack's inbox is read by the real handler, the real SDK loop and granite on the real vLLM."""

import json
import statistics
import time

import pytest
from PIL import Image

from benchmarks.score_surya import error_rate
from devstack.harness.commands import eventually
from devstack.harness.real_vllm.server import ENVIRONMENT, PATH
from devstack.samples.files import CORPUS, SCANS, pdf
from devstack.stack import run_stack
from pagefleet.config import parse_config
from tests.stack.conftest import Bucket

# Most CPUs only emulate the weights' own bfloat16, and take minutes over the images that vLLM tries at boot.
FLAGS = ["--dtype=float32", "--skip-mm-profiling"]
MODEL = {"engine": "granite", "weights": str(ENVIRONMENT / "granite"), "vllm_flags": FLAGS, "verify": "off"}
MODEL |= {"page_seconds": 3000, "fleet": {"max_workers": 1, "pages_per_worker": 4}}
REAL_SCANS = ("en_novel_clean.png", "es_novel_1899.jpg", "it_novel_1936.jpg")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(name, content):
        bucket.put(f"inbox/{name}", content)
        document = json.loads(eventually(lambda: bucket.get(f"results/{name}/document.json"), 3000))
        return document, bucket.get(f"results/{name}/document.md")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", PATH)
        with run_stack(parse_config({"models": {"granite": MODEL}}), tmp_path_factory.mktemp("logs")) as stack:
            bucket = Bucket(stack)
            yield read


def test_a_table_keeps_its_cells_and_its_box(read):
    document, markdown = read("table.tif", (SCANS / "table.tif").read_bytes())
    (page,) = document["pages"]
    assert (page["status"], [block["label"] for block in page["blocks"]]) == ("ok", ["SectionHeader", "Table"])
    assert "| Wills | 45 | 18,500 | 370.00 |" in markdown
    assert all(0.5 < block["confidence"] <= 1 for block in page["blocks"])


@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus of real scans")
def test_a_pdf_of_real_scans_comes_out_right(read, tmp_path):
    scans = [CORPUS / "accuracy" / name for name in REAL_SCANS]
    started = time.monotonic()
    document, _ = read("scans.pdf", pdf(*(Image.open(scan).convert("RGB") for scan in scans)))
    print(f"{(time.monotonic() - started) / len(scans):.0f} s a page, from the upload to the result")
    (tmp_path / "document.json").write_text(json.dumps(document))  # To look at beside the scans.
    rates = []
    for scan, page in zip(scans, document["pages"], strict=True):
        rates.append(error_rate(scan.with_suffix(".txt").read_text(), page["text"]))
        print(f"{rates[-1]:6.2%} {page['status']:8} {scan.name}")
    assert (document["status"], statistics.mean(rates) < 0.05) == ("complete", True)
