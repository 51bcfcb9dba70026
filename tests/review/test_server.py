"""The review app's server over a folder of results: its queue, its guards, its scans and its command."""

import io
import os
import shutil
import signal
import socket
from contextlib import closing

import httpx
import pytest
from PIL import Image

import pagefleet
from devstack.harness import commands
from devstack.harness.commands import eventually, result_in
from devstack.samples.doubtful import store
from devstack.samples.files import CHECKOUT, encode, text_page
from pagefleet import Reason
from pagefleet.review.archive import Choices
from pagefleet.review.folder import FolderArchive
from pagefleet.review.indexer import Indexer
from pagefleet.review.queue import Entry, Filter, Queue
from pagefleet.review.routes import KEY_HEADER
from pagefleet.run.finding import find_results
from pagefleet.run.folder_records import folder_records
from pagefleet.run.result_folders import locked
from pagefleet.run.reviewing import save_review
from pagefleet.run.stored import stored_results
from pagefleet.schemas.reviews import Change, ReviewRequest
from tests.review.conftest import queued, sample, serve
from tests.support.results import result_of

OTHER = "1887/Zürich <b>.tif"
QUEUE = [("ruling.tif", 4), ("ruling.tif", 3), ("ruling.tif", 1), (OTHER, 2), ("ruling.tif", 2)]
ACCEPT = {"changes": [{"action": "accept"}]}


def at(results, number, name="ruling.tif", **more):
    return {"document": (results / name).as_uri(), "page": number, **more}


def test_one_queue_lists_every_files_pages_by_risk_with_reasons_in_sentences(app):
    assert queued(app) == QUEUE
    first = app.http.get("queue", params={"limit": 2}).json()
    assert (first["rows"][0]["why"], first["hasMore"]) == ("The model server failed on every attempt.", True)
    assert (
        queued(app, after=httpx.Request("POST", "/", json=first["rows"][1]["position"]).content.decode()) == QUEUE[2:]
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"name": " ZURICH <"}, [(OTHER, 2)]),
        ({"name": "Zu\u0308rich"}, [(OTHER, 2)]),
        ({"name": "%"}, []),
        ({"reason": "smudged"}, QUEUE[3:]),
        ({"reason": "text"}, []),
        ({"reason": "text_missing", "name": "rul"}, [("ruling.tif", 1)]),
    ],
)
def test_filters(app, query, expected):
    assert queued(app, **query) == expected
    assert app.http.get("progress", params=query).json()["left"] == len(expected)


def test_the_index_follows_the_folder_and_reads_only_what_has_changed(results, monkeypatch):
    archive, queue, read = FolderArchive(results, Choices()), Queue(), []
    indexer, entry = Indexer(archive, queue), archive._entry
    monkeypatch.setattr(archive, "_entry", lambda folder: read.append(folder.name) or entry(folder))
    indexer.run_once()
    read.clear()
    pagefleet.accept(results / "ruling.tif", 3)
    indexer.run_once()
    assert (read, [row.page for row in queue.rows(Filter(done=True), None, 9)]) == (["ruling.tif"], [3])
    shutil.rmtree(results / "ruling.tif")
    indexer.run_once()
    progress = queue.progress(Filter())
    assert (read, progress.left, progress.done) == (["ruling.tif"], 1, 0)
    archive.close()


@pytest.mark.parametrize("left", [".download", ".draft"])
def test_what_a_killed_run_has_left_is_no_document_to_any_command(results, left):
    (results / "ruling.tif" / left).mkdir()
    shutil.copy(results / "ruling.tif/document.json", results / "ruling.tif" / left)
    folders = [results / OTHER, results / "ruling.tif"]
    addresses = [folder.as_uri() for folder in folders]
    with closing(FolderArchive(results, Choices())) as archive:
        assert sorted(listed.document for listed in archive.documents()) == addresses
    assert find_results([results]) == folders
    assert [stored.address for stored in stored_results(str(results))] == addresses
    assert [record.result for record, _ in folder_records(results)] == addresses


def test_a_restart_has_the_queue_at_once_and_a_damaged_index_is_replaced(results, tmp_path, monkeypatch):
    with serve(FolderArchive(results, Choices())):
        pass
    with monkeypatch.context() as patch:
        patch.setattr(FolderArchive, "_entry", lambda *_: Entry("It was read again"))
        with serve(FolderArchive(results, Choices())) as app:
            assert queued(app) == QUEUE
    (index,) = (tmp_path / "cache/pagefleet").iterdir()
    index.write_bytes(b"not a database" * 100)
    with serve(FolderArchive(results, Choices())) as app:
        assert queued(app) == QUEUE
    assert index.read_bytes().startswith(b"SQLite")


def test_files_without_pages_are_named_and_an_old_result_or_an_odd_name_is_queued(results):
    failed = result_of(name="locked.pdf").model_copy(update={"error": Reason(code="encrypted", message="Locked.")})
    whole = (results / "ruling.tif/document.json").read_text()
    texts = {"a": failed.model_dump_json(), "b": "[1]", "c": whole[:-500]}
    texts[os.fsdecode(b"old \xff#?%41")] = (CHECKOUT / "tests/compatibility/v1/document.json").read_text()
    for name, text in texts.items():
        (results / name).mkdir()
        (results / name / "document.json").write_text(text)
    with serve(FolderArchive(results, Choices())) as app:
        problems = app.http.get("progress").json()["problems"]
        assert [name for name, _ in problems["first"]] == ["locked.pdf", "results/b", "results/c"]
        (row,) = app.http.get("queue", params={"name": "ruling.pdf"}).json()["rows"]
        assert app.http.get("page", params={"document": row["document"], "page": 3}).json()["status"] == "suspect"


def test_only_the_key_and_a_loopback_name_reach_the_archive(app, results):
    for route in ("about", "queue", "progress", "find", "page", "scan", "review", "redo"):
        method = "POST" if route in ("review", "redo") else "GET"
        for headers, status in (
            ({KEY_HEADER: ""}, 401),
            ({KEY_HEADER: b"\xe9"}, 401),
            ({"host": "other.example"}, 400),
        ):
            answer = app.http.request(method, route, params=at(results, 1), json=ACCEPT, headers=headers)
            assert (answer.status_code, "access-control-allow-origin" in answer.headers) == (status, False)
    assert queued(app) == QUEUE


def test_a_result_outside_the_folder_and_a_bad_request_are_refused(app, results):
    store(results.parent, "outside", results.parent / "scan.tif", sample()[1])
    (results / "link").symlink_to(results.parent / "outside")
    for document in (
        (results.parent / "outside").as_uri(),
        f"{results.as_uri()}/%2E%2E/outside",
        (results / "link").as_uri(),
        "",
        "%00",
        "//[",
    ):
        assert app.http.get("page", params={"document": document}).json()["code"] == "not_found"
    assert app.http.get("page", params=at(results, 9)).json()["code"] == "no_such_page"
    for query in ({"page": "x"}, {"after": "[1]"}, {"after": f'[{10**30},"","",1]'}, {"limit": 0}):
        assert app.http.get("queue", params=query).json()["code"] == "invalid_request"
    assert app.http.post("review", params=at(results, 1), json=[]).json()["code"] == "invalid_request"


def test_a_scan_is_upright_and_its_sharp_form_has_every_pixel(results, tmp_path):
    (tmp_path / "large.png").write_bytes(encode(Image.new("L", (5000, 3000), 255)))
    store(results, "large", tmp_path / "large.png", sample()[1][:1])
    with serve(FolderArchive(results, Choices())) as app:
        answers = (
            app.http.get("scan", params=at(results, 1, "large", rotation=90, sharp=one)) for one in (False, True)
        )
        assert [Image.open(io.BytesIO(answer.content)).size for answer in answers] == [(1320, 2200), (3000, 5000)]


def test_a_moved_scan_is_found_with_source_and_another_file_is_never_shown(results, tmp_path):
    (tmp_path / "moved").mkdir()
    shutil.copy(tmp_path / "scan.tif", tmp_path / "moved/ruling.tif")
    (tmp_path / "scan.tif").write_bytes(encode(text_page("Another file")))
    with serve(FolderArchive(results, Choices())) as app:
        assert app.http.get("scan", params=at(results, 1)).json()["code"] == "source_changed"
    with serve(FolderArchive(results, Choices(source=tmp_path / "moved"))) as app:
        assert app.http.get("scan", params=at(results, 1)).headers["content-type"] == "image/jpeg"


def test_a_save_does_not_wait_for_the_files_and_a_review_left_unwritten_is_written_at_the_next_start(results):
    save_review(results / OTHER, 2, ReviewRequest(changes=[Change(action="accept")]))
    with serve(FolderArchive(results, Choices())) as app, locked(results / "ruling.tif"):
        assert app.http.post("review", params=at(results, 3), json=ACCEPT).json()["reviewer"] == "first reviewer"
        assert queued(app, done=True) == [("ruling.tif", 3), (OTHER, 2)]
    assert result_in(results / OTHER)["status"] == "complete"
    assert result_in(results / "ruling.tif")["summary"]["flagged_pages"] == [1, 2, 4]


@pytest.mark.slow
def test_a_redo_just_after_a_review_reads_one_page_with_another_model(app, results):
    app.http.post("review", params=at(results, 3), json=ACCEPT).raise_for_status()
    shown = app.http.post("redo", params=at(results, 4), json={"model": "paddle"}).json()
    assert (shown["status"], "Nobody read this." in shown["html"]) == ("ok", True)
    assert (queued(app), app.archive.warnings()) == (QUEUE[2:], [])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_prints_its_address_first_and_writes_every_review_before_it_ends(results, tmp_path, stop):
    with commands.running("review", "--port", 0, "--by", "night shift", cwd=tmp_path) as process:
        base, _, key = process.stdout.readline().strip().partition("/?key=")
        assert base.startswith("http://127.0.0.1:")
        with httpx.Client(base_url=base, headers={KEY_HEADER: key}, trust_env=False, timeout=60) as http:
            eventually(lambda: http.get("/api/queue").json()["rows"])
            http.post("/api/review", params=at(results, 2, OTHER), json=ACCEPT).raise_for_status()
        os.killpg(process.pid, stop)
        assert (process.wait(120), "Traceback" in process.stderr.read()) == (0, False)
    assert result_in(results / OTHER)["pages"][0]["review"]["by"] == "night shift"


def test_the_command_says_what_is_wrong(results, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            ("results", "--port", taken.getsockname()[1]): "Choose another with --port",
            ("nowhere",): "There is no document.json at nowhere",
            ("results", "--api", "http://127.0.0.1:9"): "not both",
        }
        for arguments, message in cases.items():
            done = commands.pagefleet("review", *arguments, cwd=tmp_path)
            assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)
