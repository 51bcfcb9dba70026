"""Figures, chunks and PDF/A at a deployment, and the images and tables of Mistral's API."""

import base64
import io

import pytest
from PIL import Image

from devstack.samples.files import pdf
from lambdas.pipeline.assemble import export
from lambdas.stores import jobs
from pagefleet import Chunk
from pagefleet.config import parse_config
from tests.exports.test_figures import BLUE, caption, picture, scan
from tests.faults import promise
from tests.faults.test_mistral import inline, ocr, world  # noqa: F401 - the fixture
from tests.support.results import block

SCAN = pdf(scan(), scan())
TABLE = "<table><tr><th colspan=2 onclick=x()>Fees</th></tr><tr><td>1 &lt; 2</td><td><img src=x>3</td></tr></table>"
BLOCKS = [picture(), caption("Figure 1."), block(TABLE, "Table", (0, 500, 800, 600)), picture((0, 0, 40, 40))]
FIGURES = [f"figures/page-000{page}-{number}.png" for page in (1, 2) for number in (1, 2)]


@pytest.fixture
def cloud(world):  # noqa: F811
    world.workers.more = {"width": 800, "height": 600, "blocks": [one.model_dump() for one in BLOCKS]}
    return world


def test_they_are_added_to_a_finished_job_fetched_and_erased_with_it(cloud, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_LISTED_IN_A_FOLDER", 2)
    job = cloud.api("POST", "/v1/jobs", params={"filename": "a"}, content=SCAN)["id"]
    cloud.finish(job)
    cloud.api("POST", f"/v1/jobs/{job}/exports", json={"formats": ["figures", "chunks", "pdfa"]})
    cloud.finish(job)

    def fetch(**query):
        return cloud.http.get(cloud.request("GET", f"/v1/jobs/{job}/result", params=query).headers["location"])

    assert (cloud.document(job)["export_errors"], len(cloud.workers.read)) == ({}, 2)
    assert [name for name in cloud.job(job)["files"] if name in FIGURES] == FIGURES[:2]
    assert all(f"]({name})" in fetch(format="md").text for name in FIGURES)
    assert Image.open(io.BytesIO(fetch(file=FIGURES[2]).content)).size == (300, 200)
    assert Chunk.model_validate_json(fetch(format="chunks").text).sources[0].block_id == "p1-b2"
    assert b"pdfaid:part" in fetch(format="pdfa").content
    assert cloud.request("GET", f"/v1/jobs/{job}/result?format=pdf").status_code == 404
    cloud.request("DELETE", f"/v1/jobs/{job}")
    promise.run_to_rest(cloud)
    assert not cloud.stack.s3.buckets[cloud.stack.bucket]


@pytest.mark.parametrize(
    "world", [parse_config({"allowed_sources": ["s3://scans/"], "models": {"ocr": {"engine": "surya"}}})], indirect=True
)
def test_a_batch_writes_figures_under_its_own_prefix(cloud):
    stack = cloud.stack
    stack.s3.put_object("scans", "a.pdf", SCAN)
    request = {"source": "s3://scans/", "out": f"s3://{stack.bucket}/ocr/", "options": {"formats": ["figures"]}}
    cloud.api("POST", "/v1/batches", json=request)
    promise.run_to_rest(cloud)
    assert {f"ocr/a.pdf/{name}" for name in FIGURES} <= stack.s3.buckets[stack.bucket].keys()


def test_mistral_gives_images_even_if_an_earlier_call_wanted_none(cloud):
    plain = ocr(cloud, inline(SCAN)).json()["pages"]
    assert (plain[0]["images"], plain[0]["tables"], "| Fees |" in plain[0]["markdown"]) == ([], [], True)
    pages = ocr(cloud, inline(SCAN), include_image_base64=True, image_min_size=50).json()["pages"]
    assert [[image["id"] for image in page["images"]] for page in pages] == [["img-0.jpeg"], ["img-1.jpeg"]]
    assert pages[1]["markdown"].startswith("![img-1.jpeg](img-1.jpeg)\n\nFigure 1.")
    label, _, data = (image := pages[1]["images"][0])["image_base64"].partition(",")
    assert (label, image["top_left_x"], image["bottom_right_y"]) == ("data:image/jpeg;base64", 200, 300)
    assert Image.open(io.BytesIO(base64.b64decode(data))).getpixel((9, 9)) == pytest.approx(BLUE, abs=20)
    limited = ocr(cloud, inline(SCAN), include_image_base64=True, image_limit=3).json()["pages"]
    assert ([len(page["images"]) for page in limited], len(cloud.workers.read)) == ([2, 1], 2)


def test_mistral_says_why_an_image_has_no_content(cloud, monkeypatch):
    monkeypatch.setattr(export, "EXPORT_SECONDS", 0)
    reply = ocr(cloud, inline(SCAN), include_image_base64=True).json()
    assert (reply["pages"][0]["images"][0]["image_base64"], reply["pagefleet"]["images"]["code"]) == (
        None,
        "export_failed",
    )


@pytest.mark.parametrize(
    ("kind", "name", "content"),
    [
        ("markdown", "tbl-1.md", "| Fees |  |\n| --- | --- |\n| 1 \\< 2 | 3 |"),
        (
            "html",
            "tbl-1.html",
            '<table><tbody><tr><th colspan="2">Fees</th></tr><tr><td>1 &lt; 2</td><td>3</td></tr></tbody></table>',
        ),
    ],
)
def test_mistral_gives_tables_apart(cloud, kind, name, content):
    page = ocr(cloud, inline(SCAN), table_format=kind, include_blocks=True).json()["pages"][1]
    assert page["tables"] == [{"id": name, "content": content, "format": kind}]
    assert (f"Figure 1.\n\n[{name}]({name})" in page["markdown"], "Fees" in page["markdown"]) == (True, False)
    assert [one["table_id"] for one in page["blocks"] if one["type"] == "table"] == [name]
