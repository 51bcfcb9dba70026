"""`pagefleet.Reader`, and the sources and arguments of `pagefleet.read`, with a scripted model."""

import asyncio
import hashlib
import io
import itertools
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import pagefleet
from devstack.harness.commands import result_in
from pagefleet.run import local, resuming
from tests.support.scripted_runs import Commands, scan


@pytest.fixture
def model(tmp_path, monkeypatch):
    (tmp_path / "a.pdf").write_bytes(scan(3))
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield Commands(tmp_path, monkeypatch).model
    assert list((tmp_path / "temporary").glob("tmp*")) == []  # The sandbox has a folder too, until the process ends.


@pytest.fixture
def reader(model):
    with pagefleet.Reader(config="c.toml") as reader:
        yield reader


def test_a_path_bytes_and_a_binary_file_give_the_same_pages(model):
    with Path("a.pdf").open("rb") as file:
        sources = ["a.pdf", content := file.read(), file, io.BytesIO(content), memoryview(content)]
        results = [pagefleet.read(source, config="c.toml", pages=[3, 1]) for source in sources]
    assert len({tuple((page.page, page.text) for page in result.pages) for result in results}) == 1
    assert [page.page for page in results[0].pages] == [1, 3]
    sha256 = hashlib.sha256(content).hexdigest()
    assert [result.name for result in results] == ["a.pdf", sha256, "a.pdf", sha256, sha256]
    assert {result.folder for result in results} == {None}
    assert [result.source for result in results] == [Path("a.pdf").resolve().as_uri(), None, None, None, None]


def test_bytes_with_one_name_never_overwrite_each_others_results_and_are_read_once(reader, model):
    for content in (first := scan(1), scan(2), first):
        reader.read(content, name="2024/é.pdf", out="out")
    assert sorted(path.name for path in Path("out/2024").iterdir()) == ["é.pdf", "é.pdf~2"]
    assert len(model.asked) == 3


def test_a_result_has_the_folder_that_holds_its_own_files(reader):
    results = [reader.read(one, name="scan.pdf", out="out") for one in (scan(1), scan(2), b"Not a scan.")]
    out = Path("out").resolve()
    assert [result.folder for result in results] == [out / "scan.pdf", out / "scan.pdf~2", out / "scan.pdf~3"]
    for result in results:
        stored = result_in(result.folder)
        assert (stored["sha256"], stored["files"]) == (result.sha256, result.files)
        assert "folder" not in {*stored, *result.model_dump()}


def test_a_result_that_could_not_be_written_has_no_folder(reader):
    result = reader.read(scan(1), name="n" * 300, out="out")
    assert (result.error.code, result.folder) == ("write_failed", None)


def test_bytes_without_a_name_have_their_hash_as_their_folder(reader):
    results = [reader.read(scan(pages), out="out") for pages in (1, 2)]
    assert [result.folder.name for result in results] == [result.sha256 for result in results]


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_file_that_is_given_again_while_it_is_read_is_read_once(reader, model, as_bytes):
    same, read, other_has_begun = ("a.pdf", scan(3)) if as_bytes else "a.pdf", model.read, asyncio.Event()
    other = scan(4)

    async def all_wait_for_the_other_file(page_file, number, settings):
        other_has_begun.set() if number == 4 else await asyncio.wait_for(other_has_begun.wait(), 60)
        return await read(page_file, number, settings)

    model.read = all_wait_for_the_other_file
    results = list(reader.read_many([same, same, same, ("a.pdf", other)], out="out", pages=[1, 4]))
    assert [result.folder.name for result in results] == ["a.pdf", "a.pdf", "a.pdf", "a.pdf~2"]
    assert sorted(number for _, number in model.asked) == [1, 1, 4]


def test_without_a_folder_a_name_may_be_longer_than_a_folders(reader):
    assert reader.read(scan(1), name="n" * 300).name == "n" * 300


def test_the_model_is_loaded_once_and_each_call_has_its_own_options(model, monkeypatch):
    events = []

    @asynccontextmanager
    async def open_reader(*_):
        events.append("loaded")
        yield model
        events.append("unloaded")

    monkeypatch.setattr(local, "open_reader", open_reader)
    model.identity = {"served_ctx": 4096}
    with pagefleet.Reader(config="c.toml", model="b", max_tokens=50, pages="1") as reader:
        first, second = reader.read("a.pdf", max_tokens=70, pages=[2], verify="off"), reader.read("a.pdf")
    assert events == ["loaded", "unloaded"]
    used = [(one.model, one.max_tokens, one.verify, one.served_ctx, page.page) for one, page in model.returned]
    assert used == [("b", 70, "off", 4096, 2), ("b", 50, "full", 4096, 1)]
    assert (first.settings.max_tokens, second.settings.max_tokens) == (70, 50)
    with pytest.raises(pagefleet.UsageError, match="closed"):
        reader.read("a.pdf")


def test_many_files_are_read_at_once_and_come_back_in_order(reader, model):
    read, later_page = model.read, asyncio.Event()

    async def first_waits_for_the_last(page_file, number, settings):
        later_page.set() if number == 2 else await asyncio.wait_for(later_page.wait(), 60)
        return await read(page_file, number, settings)

    model.read = first_waits_for_the_last
    results = reader.read_many([("one", scan(1)), b"Not a scan.", "a.pdf"])
    assert [(one.name, one.status) for one in results] == [
        ("one", "complete"),
        (hashlib.sha256(b"Not a scan.").hexdigest(), "failed"),
        ("a.pdf", "complete"),
    ]


def test_endless_sources_are_taken_as_needed_and_leaving_stops_the_rest(model):
    threads = set(threading.enumerate())
    with pagefleet.Reader(config="c.toml") as reader:
        results = reader.read_many(itertools.repeat(scan(1)))
        assert next(results).status == "complete"
        results.close()
    assert set(threading.enumerate()) <= threads


def test_a_read_that_is_abandoned_while_it_makes_its_folder_leaves_none(model, monkeypatch):
    locked, making, abandoned = resuming.locked, threading.Event(), threading.Event()

    def locked_too_late(folder):
        making.set()
        assert abandoned.wait(60)
        return locked(folder)

    def sources():
        yield scan(1)
        assert making.wait(60)
        yield "missing.pdf"

    monkeypatch.setattr(resuming, "locked", locked_too_late)
    with pagefleet.Reader(config="c.toml") as reader:
        with pytest.raises(pagefleet.UsageError, match="does not exist"):
            list(reader.read_many(sources()))
        abandoned.set()
    assert list(Path("temporary").glob("tmp*")) == []


def test_threads_share_a_reader_and_a_folder(reader):
    contents = [scan(1, width) for width in range(60, 66)]
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda content: reader.read(content, out="out"), contents))
    assert len({result.pages[0].text for result in results}) == len(list(Path("out").iterdir())) == 6


def test_a_failed_call_returns_its_failure_and_keeps_the_stored_result(reader, model):
    first = reader.read("a.pdf", out="out")
    model.fate = lambda *_: "dead"
    failed = reader.read("a.pdf", out="out", reuse=False)
    assert (failed.error.code, failed.folder, failed.files) == ("server_dead", None, [])
    assert reader.read("a.pdf", out="out") == first


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda reader: reader.read(7), "not int"),
        (lambda reader: reader.read(None), "not NoneType"),
        (lambda reader: reader.read(io.StringIO("Text")), "'rb'"),
        (lambda reader: reader.read("a\0.pdf"), "does not exist"),
        (lambda reader: reader.read("x" * 5000), "too long"),
        (lambda reader: reader.read(b"", name="\ud800"), "`name`"),
        (lambda reader: reader.read(b"", name="../up"), "`name`"),
        (lambda reader: reader.read(b"", name="/root"), "`name`"),
        (lambda reader: reader.read(b"", name=""), "`name`"),
        (lambda reader: reader.read(b"", name=7), "`name`"),
        (lambda reader: reader.read("a.pdf", out=7), "`out`"),
        (lambda reader: reader.read("a.pdf", out="a.pdf"), "Cannot make the folder"),
        (lambda reader: reader.read("a.pdf", pages=[0]), "count from 1"),
        (lambda reader: reader.read("a.pdf", model="b"), "has loaded a"),
        (lambda reader: reader.read_many("a.pdf"), "For one file"),
        (lambda reader: reader.read_many(7), "For one file"),
        (lambda reader: list(reader.read_many(["a.pdf", "missing.pdf"])), "does not exist"),
        (lambda _: pagefleet.Reader(config=7), "`config`"),
        (lambda _: pagefleet.Reader(server=7), "`server`"),
        (lambda _: pagefleet.correct(7, 1, "Text", block=1), "`result`"),
        (lambda _: pagefleet.accept(7, 1), "`result`"),
        (lambda _: pagefleet.withdraw("a\0", 1), "`result`"),
    ],
)
def test_a_wrong_argument_is_a_usage_error(reader, call, message):
    with pytest.raises(pagefleet.UsageError, match=message):
        call(reader)
