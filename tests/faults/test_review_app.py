"""The review app over a deployment, in virtual time."""

import io
import re
from contextlib import closing
from types import SimpleNamespace

import pytest
from PIL import Image

from devstack.simulation.stack import open_memory_world
from lambdas.stores.api_keys import ApiKeys
from pagefleet import client
from pagefleet.client import transport
from pagefleet.cloud.api_keys import Role
from pagefleet.documents import sandboxed
from pagefleet.errors import UsageError
from pagefleet.review.archive import Choices
from pagefleet.review.deployment import DeploymentArchive, ReviewClient
from pagefleet.review.indexer import Indexer
from pagefleet.review.queue import Queue
from pagefleet.review.routes import KEY_HEADER, Routes, create_app
from pagefleet.review.scans import Scans
from tests.faults.promise import file_of
from tests.faults.test_batches import CONFIG, put, report_of, settled, start

RISKS = {1: 0.02, 3: 0.4}
ADD = {"changes": [{"action": "add", "text": "Missed", "bbox": [1, 2, 30, 20]}]}


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A world has a temporary folder of its own, so `tmp_path` must be made first."""
    sandboxed._opener.end()  # It may have lost its temporary folder with an earlier world.
    with open_memory_world(CONFIG) as world:
        doubt = {"status": "suspect", "reasons": [{"code": "smudged", "message": "Blot."}], "width": 60, "height": 40}
        world.workers.more_for = lambda task: doubt | {"risk": RISKS[task["page"]]} if task["page"] in RISKS else {}
        monkeypatch.setattr(transport, "sync_client", lambda *_: world.http)
        monkeypatch.setattr(client.Client, "_pause", lambda *_: world.run(5))
        yield world


@pytest.fixture
def open_app(world):
    with closing(Queue()) as queue:
        opened = []

        def open_app(role="reviewer", **choices):
            key = ApiKeys(world.stack.table).create("default", Role(role), "night shift")
            archive = DeploymentArchive(ReviewClient(world.stack.api_url, key), Choices(**choices))
            indexer, scans = Indexer(archive, queue), Scans(archive)
            http = create_app(
                Routes(archive, queue, indexer, scans, None), "k", can_edit=archive.can_edit
            ).test_client()
            opened.append(scans)
            indexer.run_once()

            def call(route, document="", page=1, body=None, **query):
                query |= {"document": document, "page": page}
                method = "GET" if body is None else "POST"
                return http.open(
                    f"/api/{route}", method=method, query_string=query, json=body, headers={KEY_HEADER: "k"}
                )

            def queued(**query):
                return [(row["name"], row["page"]) for row in call("queue", **query).json["rows"]]

            return SimpleNamespace(call=call, queued=queued, indexer=indexer)

        yield open_app
        for scans in opened:
            scans.close()


def test_uploads_batches_and_the_inbox_are_in_one_queue_and_their_scans_are_rendered_here(world, open_app):
    world.finish(world.send(3))
    put(world, {"b.tif": file_of(1, 5).content, "bad.pdf": b"not a scan"})
    world.stack.s3.put_object(world.stack.bucket, "inbox/c.tif", file_of(1, 6).content)
    settled(world, start(world))
    app = open_app()
    assert app.queued() == [("a.pdf", 3), ("a.pdf", 1), ("b.tif", 1), ("c.tif", 1)]
    assert [name for name, _ in app.call("progress").json["problems"]["first"]] == ["bad.pdf"]
    for row in app.call("queue").json["rows"]:
        assert Image.open(io.BytesIO(app.call("scan", row["document"], row["page"]).data)).format == "JPEG"
    assert (
        app.call("find", name="b.tif").json["document"] == app.call("queue", name="b.tif").json["rows"][0]["document"]
    )


def test_a_review_reaches_the_result_and_stays_done_and_a_stale_one_is_refused(world, open_app):
    world.finish(job := world.send(3))
    app = open_app()
    version = {"version": app.call("page", job, 3).json["version"]}
    assert app.call("review", job, 3, ADD | version).json["reviewer"] == "night shift"
    assert app.call("review", job, 3, ADD | version).status_code == 409
    for _ in ("while it is exported", "afterwards"):
        app.indexer.run_once()
        assert (app.queued(), app.queued(done=True)) == ([("a.pdf", 1)], [("a.pdf", 3)])
        world.finish(job)
    assert world.document(job)["pages"][2]["blocks"][-1]["bbox"] == [1, 2, 30, 20]


def test_a_redo_just_after_a_review_reads_only_its_page(world, open_app):
    world.finish(job := world.send(3))
    app, before = open_app(), len(world.workers.read)
    app.call("review", job, 3, ADD)
    world.workers.more_for = lambda task: {}
    assert app.call("redo", job, 1, {}).json["status"] == "ok"
    assert ([page for _, page in world.workers.read[before:]], app.queued()) == ([1], [])


def test_a_read_only_key_gets_a_read_only_app_and_an_operator_none(world, open_app):
    world.finish(job := world.send(1))
    app = open_app("read-only")
    assert (app.call("about").json["canEdit"], app.call("scan", job).status_code) == (False, 200)
    assert (app.call("review", job, 1, ADD).status_code, app.call("redo", job, 1, {}).status_code) == (403, 403)
    with pytest.raises(UsageError, match="may not read documents"):
        open_app("operator")


def test_a_file_that_was_replaced_gets_no_url_and_a_copy_or_the_searchable_pdf_is_shown(world, open_app, tmp_path):
    files = {"b.tif": file_of(1, 5).content}
    put(world, files)
    settled(world, start(world))
    world.finish(
        with_pdf := world.api(
            "POST", "/v1/jobs", json={"source": "s3://scans/court/b.tif", "options": {"formats": ["pdf"]}}
        )["id"]
    )
    put(world, {"b.tif": file_of(1, 6).content})
    app = open_app()
    (job,) = {row["document"] for row in app.call("queue").json["rows"]} - {with_pdf}
    assert world.request("GET", f"/v1/jobs/{job}/scan").status_code == 404
    assert "--source" in app.call("scan", job).json["message"]
    assert app.call("scan", with_pdf).json is None
    (tmp_path / "b.tif").write_bytes(files["b.tif"])
    assert open_app(source=tmp_path).call("scan", job).status_code == 200


def test_a_superseded_job_is_not_queued_and_one_whose_files_were_deleted_leaves_when_opened(world, open_app):
    for seed in (5, 6):
        world.stack.s3.put_object(world.stack.bucket, "inbox/c.tif", file_of(1, seed).content)
        world.run(600)
    app = open_app()
    (row,) = app.call("queue").json["rows"]
    assert app.call("page", row["document"]).status_code == 200
    del world.stack.s3.buckets[world.stack.bucket]["results/c.tif/document.json"]
    assert app.call("page", row["document"]).json["code"] == "result_replaced"
    app.indexer.run_once()
    assert app.queued() == []


def test_a_batchs_report_links_to_its_review_pages_and_to_the_app(world):
    put(world, {"1887/a #1%.tif": file_of(3, 5).content})
    view = settled(world, start(world, options={"formats": ["html"]}, out=f"s3://{world.stack.bucket}/my texts"))
    first, second = re.findall(r'href="([^"]+)"', report_of(world, view, "report.html"))[:2]
    assert first == "../1887/a%20%231%25.tif/document.html#page-3"
    assert "my texts/1887/a #1%.tif/document.html" in world.stack.s3.buckets[world.stack.bucket]
    assert second == "http://127.0.0.1:8642/#file=1887%2Fa+%231%25.tif&amp;page=3"
