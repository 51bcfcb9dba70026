"""At the least lambda_memory_mb, what does not fit is refused by that name, and the rest is still read."""

import sys
import zlib

import pikepdf
import pytest
from PIL import Image

from devstack.samples.files import edit_pdf, encode, pdf, text_page
from devstack.simulation.stack import open_memory_world
from lambdas.pipeline import split
from lambdas.pipeline.assemble import export
from pagefleet.config import parse_config
from pagefleet.documents.sandboxed import SandboxedDocument
from pagefleet.schemas.formats import FILE_NAMES
from tests.faults.promise import file_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to a cap on memory")
CONFIG = parse_config(
    {"lambda_memory_mb": 512, "models": {"ocr": {"engine": "surya"}}, "allowed_sources": ["s3://scans/"]}
)
SETTING = "lambda_memory_mb (512)"


@pytest.fixture
def world():
    with open_memory_world(CONFIG) as world:
        yield world


def read(world, content, *formats):
    job = world.api(
        "POST", "/v1/jobs", params={"filename": "a", "formats": ",".join(formats) or "txt"}, content=content
    )
    world.finish(job["id"])
    return world.document(job["id"])


def large_webp():
    """A few kilobytes, whose decoder takes 390 MB as it opens them."""
    return encode(Image.new("L", (7000, 7000), 255), "WEBP", lossless=True, method=0)


def test_a_page_that_does_not_fit_fails_by_itself(world):
    def change(document):
        spaces = zlib.compress(zlib.compress(b" " * 200 * 2**20, 1))
        document.pages[1].Contents = document.make_stream(spaces, Filter=[pikepdf.Name.FlateDecode] * 2)

    as_it_is = {"compress_streams": False, "stream_decode_level": pikepdf.StreamDecodeLevel.none}
    pages = read(world, edit_pdf(pdf(text_page("1"), text_page("2"), text_page("3")), change, **as_it_is))["pages"]
    assert [page["status"] for page in pages] == ["ok", "failed", "ok"]
    assert (pages[1]["reasons"][0]["code"], SETTING in pages[1]["reasons"][0]["message"]) == ("too_large", True)


def test_a_file_that_does_not_fit_is_not_called_damaged_by_split_or_by_an_estimate(world):
    error = read(world, content := large_webp())["error"]
    assert (error["code"], SETTING in error["message"]) == ("too_large", True)
    world.stack.s3.put_object("scans", "a.webp", content)
    batch = world.api("POST", "/v1/batches", json={"source": "s3://scans/", "dry_run": True})["id"]
    world.run(180, step=60)
    (refused,) = world.api("GET", f"/v1/batches/{batch}")["estimate"]["refused_files"]
    assert refused["reason"] == error


def test_exports_that_do_not_fit_say_so_and_the_text_is_kept(world):
    document = read(world, encode(Image.new("RGB", (9000, 9000), "ivory"), compress_level=1), "txt", "pdf", "html")
    assert (document["status"], document["files"]) == ("complete", ["document.txt", "document.html", "document.json"])
    assert SETTING in document["export_errors"]["pdf"]["message"]
    assert SETTING in document["export_notes"]["html"]["message"]


def test_exports_that_there_is_no_time_for_say_so_and_the_text_is_kept(world, monkeypatch):
    monkeypatch.setattr(export, "EXPORT_SECONDS", 0)
    file = file_of(2)
    document = read(world, file.content, *FILE_NAMES)
    assert (document["status"], document["files"]) == ("complete", ["document.txt", "document.json"])
    assert tuple(page["text"] for page in document["pages"]) == file.texts
    assert set(document["export_errors"]) == set(FILE_NAMES) - {"txt", "json"}
    assert all(f"0.29 of a core that {SETTING}" in one["message"] for one in document["export_errors"].values())


def test_slow_pages_do_not_carry_split_past_its_timeout(world, monkeypatch):
    copy, runs = SandboxedDocument.write_page_file, []

    def slowly(document, number, page_file):
        runs.append(len(world.stack.cpu_seconds.get("split", [])))
        world.clock.shift(0.4 * split.WORKING_SECONDS)
        copy(document, number, page_file)

    monkeypatch.setattr(SandboxedDocument, "write_page_file", slowly)
    file = file_of(14)
    job = world.api("POST", "/v1/jobs", params={"filename": "a"}, content=file.content)["id"]
    assert world.finish(job, within=7200) == ["complete"]
    assert tuple(page["text"] for page in world.document(job)["pages"]) == file.texts
    assert (len(runs), max(map(runs.count, runs))) == (14, 3)
