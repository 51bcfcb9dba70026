"""Both Python clients, and the commands that find and erase, against the in-memory deployment."""

import asyncio
import hashlib
import inspect
import io
import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import pagefleet
from devstack.harness.commands import result_in
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.stores.api_keys import ApiKeys
from pagefleet import ApiError, AsyncClient, Client, UsageError, WaitTimeoutError
from pagefleet.cli.app import app
from pagefleet.client import asynchronous, transport
from pagefleet.cloud.api_keys import Role
from tests.faults.promise import file_of
from tests.faults.test_batches import CONFIG, put, rulings
from tests.faults.test_redo import CUT

FILE = file_of(4)


@pytest.fixture
def world(tmp_path, monkeypatch):  # The world has a temporary folder of its own, which must not hold `tmp_path`.
    def upload(_, form, path):
        world.stack.s3.put_object(**form.fields, Body=path.read_bytes())

    async def sleep(_):
        world.run(10, step=10)

    with open_memory_world(CONFIG, None, Workers(0, 0)) as world:
        monkeypatch.setattr(transport, "sync_client", lambda *_: world.http)
        monkeypatch.setattr(transport.Transport, "close", lambda _: None)
        monkeypatch.setattr(transport.Transport, "upload", upload)
        monkeypatch.setattr(Client, "_pause", lambda *_: world.run(10, step=10))
        monkeypatch.setattr(asynchronous, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
        monkeypatch.setenv("PAGEFLEET_API", world.stack.api_url)
        monkeypatch.setenv("PAGEFLEET_API_KEY", world.stack.api_key)
        yield world


def command(line):
    done = CliRunner().invoke(app, line, catch_exceptions=False)
    return done.exit_code, done.stdout


def test_bytes_and_binary_files_are_read_as_a_path_is(world, tmp_path):
    (path := tmp_path / "a.tif").write_bytes(FILE.content)
    (just_written := io.BytesIO()).write(FILE.content)
    stream = SimpleNamespace(read=io.BytesIO(FILE.content).read)
    with Client() as client, path.open("rb") as file:
        jobs = [client.submit(one) for one in (path, file, FILE.content, bytearray(FILE.content), stream)]
        jobs.append(client.submit(just_written, name="b.tif", pages=[4, 1, 2, 2]))
        results = [client.result(client.wait(job)) for job in jobs]
        assert not file.closed
    assert [result.name for result in results] == ["a.tif", "a.tif", "document", "document", "document", "b.tif"]
    assert {result.sha256 for result in results} == {hashlib.sha256(FILE.content).hexdigest()}
    assert [page.page for page in results[-1].pages] == [1, 2, 4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.submit(io.StringIO("text")), "'rb'"),
        (lambda client: client.submit(None), "not NoneType"),
        (lambda client: client.submit(b"x", name=1), "`name`"),
        (lambda client: client.submit(b"x", pages=[0]), "count from 1"),
        (lambda client: client.submit(b"x", pages=[]), "pages"),
        (lambda client: client.submit(b"x", pages=range(1, 10**12)), "pages"),
        (lambda client: client.export("a" * 32, ["txtt"]), "did you mean 'txt'"),
        (lambda client: client.erase(), "either"),
        (lambda client: client.pause_batch("../jobs"), "not a batch id"),
        (lambda client: client.start_batch("s3://scans/", budget_usd=-1), "budget_usd"),
        (lambda client: next(client.jobs(status="faild")), "did you mean 'failed'"),
    ],
)
def test_a_wrong_argument_sends_nothing(world, call, message):
    with Client() as client, pytest.raises(UsageError, match=message):
        call(client)
    assert world.stack.faults.calls["api"] == 0


def test_a_download_to_a_file_is_a_usage_error(world, tmp_path):
    world.finish(job := world.send(1))
    (tmp_path / "taken").touch()
    with Client() as client, pytest.raises(UsageError, match="Cannot make the folder"):
        client.download(job, tmp_path / "taken")


def test_a_download_keeps_the_folder_s_correction_and_other_pages(world, tmp_path):
    scan, folder = tmp_path / "scan.tif", tmp_path / "out"
    scan.write_bytes(FILE.content)
    with Client() as client:
        world.finish((first := client.submit(scan, pages=[1])).id)
        world.finish((second := client.submit(scan, pages=[2])).id)
        client.download(first, folder)
        pagefleet.correct(folder, 1, "By a person", block=1)
        assert folder / "document.json" in client.download(second, folder)
        client.download(first, folder)
    assert [page["page"] for page in result_in(folder)["pages"]] == [1, 2]
    assert "By a person" in (folder / "document.txt").read_text()


def test_a_program_may_download_different_files_into_one_folder_in_turn(world, tmp_path):
    (tmp_path / "document.json").write_text("{}")
    with Client() as client:
        for pages in (2, 1):
            world.finish(job := world.send(pages))
            client.download(job, tmp_path)
            assert len(result_in(tmp_path)["pages"]) == pages


def test_an_operator_is_told_that_its_role_withholds_a_result(world):
    world.finish(job := world.send(1))
    operator = ApiKeys(world.stack.table).create("ops", Role.OPERATOR)
    with Client(key=operator) as client, pytest.raises(ApiError, match="role operator"):
        client.result(job)


def test_a_batch_from_its_start_to_its_deletion(world):
    put(world, rulings(2, 1))
    world.workers.more = CUT
    with Client() as client:
        assert client.wait(client.start_batch("s3://scans/court/", dry_run=True)).estimate.pages == 2
        batch = client.pause_batch(client.start_batch("s3://scans/court/", budget_usd=5, metadata={"box": "7"}))
        assert client.wait(batch).status == "paused"
        assert client.wait(client.resume_batch(batch.id, budget_usd=9)).status == "needs_review"
        world.workers.more = {}
        redone = client.wait(client.redo_batch(batch, max_tokens=4000))
        assert (redone.status, redone.metadata) == ("complete", {"box": "7"})
        job = client.wait(client.export(next(client.jobs(metadata={"box": "7"})), ["alto"]))
        assert "document.alto.xml" in job.files
        assert client.wait(client.delete_batch(batch)).jobs == 2
        assert [one.status for one in client.batches()] == ["estimated"]
        assert client.wait(client.cancel_batch(client.start_batch("s3://scans/court/"))).status == "cancelled"


def test_the_async_client_has_every_method_with_the_same_arguments():
    def methods(kind):
        public = {name: method for name, method in vars(kind).items() if not name.startswith("_")}
        return {name: list(inspect.signature(method).parameters) for name, method in public.items()}

    assert methods(AsyncClient) == methods(Client)


def test_the_async_client_reads_lists_and_erases(world):
    async def use():
        async with AsyncClient() as client:
            job, seen = await client.submit(FILE.content, name="a", metadata={"case": "1"}), []
            with pytest.raises(WaitTimeoutError):
                await client.wait(job, timeout=0, on_poll=seen.append)
            result = await client.result(await client.wait(job.id, on_poll=seen.append))
            assert tuple(page.text for page in result.pages) == FILE.texts
            assert (seen[0].finished, seen[-1].finished) == (False, True)
            assert [one.id async for one in client.jobs(metadata={"case": "1"})] == [job.id]
            assert (await client.wait(await client.erase(sha256=result.sha256))).jobs == 1
            assert [one async for one in client.jobs()] == []

    asyncio.run(use())


def test_the_commands_find_erase_and_delete(world, tmp_path):
    (tmp_path / "a.tif").write_bytes(FILE.content)
    put(world, rulings(2, 1))
    batch = command("batch start s3://scans/court/ --wait")[1].split()[0]
    assert command(f"ocr {tmp_path}/a.tif --out {tmp_path}/out --metadata case=1")[0] == 0
    assert json.loads((tmp_path / "out/a.tif/document.json").read_text())["metadata"] == {"case": "1"}
    assert command("jobs list --metadata case=1 --status complete")[1].endswith("a.tif\n  case=1\n")
    assert command("jobs erase --name 000")[0] == 1
    assert command("jobs erase --name 000.tif") == (0, "Erased. Jobs: 1; report rows: 1; uploads: 0\n")
    assert json.loads(command(f"batch delete {batch} --json")[1].splitlines()[-1])["jobs"] == 1
    assert command("jobs list --name 00") == command("batch list") == (0, "")


def test_a_batch_is_exported_without_reading_and_downloaded_as_a_whole(world, tmp_path):
    files = {name: file_of(1, number) for number, name in enumerate(("/deep/./a.tif", "A.tif", "a.tif", "gone.tif"))}
    put(world, {name: file.content for name, file in files.items()} | {"bad.pdf": b"no scan", "Thumbs.db": b"x"})
    batch = command("batch start s3://scans/court/ --format md --wait")[1].split()[0]
    put(world, {"new.tif": FILE.content})
    command(f"batch export {batch} --format alto --wait")
    view = world.api("GET", f"/v1/batches/{batch}")
    assert (view["run"], view["files"], len(world.workers.read)) == (2, {"complete": 4, "failed": 1, "skipped": 1}, 4)
    jobs = {job["name"]: job["id"] for job in world.api("GET", "/v1/jobs")["jobs"]}
    command(f"jobs export {jobs['a.tif']} --format hocr")
    world.finish(jobs["a.tif"])
    world.request("DELETE", f"/v1/jobs/{jobs['gone.tif']}")

    assert command(f"batch download {batch} --out {tmp_path}")[0] == 1
    for name, folder in (("/deep/./a.tif", "%/deep/%2E/a.tif"), ("A.tif", "A.tif"), ("a.tif", "a.tif~2")):
        assert files[name].texts[0] in (tmp_path / folder / "document.md").read_text()
        assert (tmp_path / folder / "document.alto.xml").exists()
        assert (tmp_path / folder / "document.hocr").exists() == (name == "a.tif")
    assert json.loads((tmp_path / "bad.pdf/document.json").read_text())["status"] == "failed"
    assert "Thumbs.db" in (tmp_path / "_report/files.csv").read_text()
