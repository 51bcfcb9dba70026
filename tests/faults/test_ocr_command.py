"""`pagefleet ocr --api`, `redo`, `jobs download` and `report` against the in-memory deployment."""

import csv
import itertools
import json
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from devstack.harness.commands import result_in
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from pagefleet.cli.app import app
from pagefleet.client import Client, transport
from pagefleet.config import parse_config
from pagefleet.run.remote_settings import expected_settings
from pagefleet.schemas.fingerprint import fingerprint
from pagefleet.schemas.jobs import ModelView
from pagefleet.schemas.options import Options
from tests.faults.test_redo import cutting
from tests.support.scripted_runs import KilledError, scan

CONFIG = parse_config({"models": {"ocr": {"engine": "surya"}, "other": {"engine": "paddle"}}})
CUT = "--max-tokens 64"


@pytest.fixture
def world(tmp_path):  # The world has a temporary folder of its own, which must not hold this one.
    with open_memory_world(CONFIG, None, Workers(0, 0, more_for=cutting(2))) as world:
        yield world


@pytest.fixture
def run(world, tmp_path, monkeypatch):
    """Gives the exit status and the pages that the workers read. `killed` is where the command dies, if it does."""

    def step(name):
        if run.killed == name:
            raise KilledError

    def pause(*_):
        step("waiting")
        world.run(30, step=10)

    def upload(_, form, path):
        step("before the upload")
        world.stack.s3.put_object(**form.fields, Body=path.read_bytes())
        step("after the upload")

    def run(line, killed=None):
        before, status, run.killed = len(world.workers.read), None, killed
        with suppress(KilledError):
            done = CliRunner().invoke(app, line, catch_exceptions=False)
            status, run.said = done.exit_code, done.output
        return status, sorted(page for _, page in world.workers.read[before:])

    monkeypatch.setattr(transport, "sync_client", lambda *_: world.http)
    monkeypatch.setattr(transport.Transport, "close", lambda _: None)
    monkeypatch.setattr(transport.Transport, "upload", upload)
    monkeypatch.setattr(Client, "_pause", pause)
    monkeypatch.setenv("PAGEFLEET_API", world.stack.api_url)
    monkeypatch.setenv("PAGEFLEET_API_KEY", world.stack.api_key)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.pdf").write_bytes(scan(3))
    run.folder = tmp_path / "results/a.pdf"
    return run


def jobs(world):
    return [job["id"] for job in world.api("GET", "/v1/jobs")["jobs"]]


@pytest.mark.parametrize("flags", [CUT, f"{CUT} --force"])
@pytest.mark.parametrize("killed", ["before the upload", "after the upload", "waiting"])
def test_a_killed_run_is_joined(run, world, killed, flags):
    assert run(f"ocr a.pdf {flags}", killed) == (None, [])
    assert run(f"ocr a.pdf {flags} --format hocr") == (3, [1, 2, 3])
    assert jobs(world) == [result_in(run.folder)["job_id"]]
    assert {"document.hocr", "document.txt"} < {path.name for path in run.folder.iterdir()}


def test_a_run_that_timed_out_is_joined(run, world):
    world.workers.boot_seconds = 10**6
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "wait", lambda self, job, wait=Client.wait, **_: wait(self, job, timeout=0))
        assert run("ocr a.pdf") == (1, [])
    assert "wait_timed_out" in run.said
    world.workers.boot_seconds = 0
    assert (run("ocr a.pdf"), len(jobs(world)), result_in(run.folder)["revision"]) == ((0, [1, 2, 3]), 1, 1)


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_a_job_that_cannot_be_joined_is_replaced(run, world, action):
    run("ocr a.pdf", "waiting")
    run(f"jobs {action} {jobs(world)[0]}")
    assert run("ocr a.pdf") == (0, [1, 2, 3])
    assert result_in(run.folder)["summary"]["pages"] == {"ok": 3}


def test_a_job_for_the_files_earlier_bytes_is_not_joined(run, tmp_path):
    run("ocr a.pdf", "waiting")
    (tmp_path / "a.pdf").write_bytes(scan(1, width=90))
    run("ocr a.pdf")
    assert result_in(run.folder)["page_count"] == 1


def test_a_flagged_result_is_not_paid_for_again_and_other_pages_are_added(run, world):
    assert run(f"ocr a.pdf {CUT} --pages 2") == (3, [2])
    assert run(f"ocr a.pdf {CUT}") == (3, [1, 3])
    assert (run(f"ocr a.pdf {CUT} --format alto"), len(jobs(world))) == ((3, []), 2)
    assert run("redo results --max-tokens 4000") == (0, [2])
    assert run("ocr a.pdf --model other --pages 3") == (0, [3])
    assert [page["model"] for page in result_in(run.folder)["pages"]] == ["ocr", "ocr", "other"]
    assert len(result_in(run.folder)["files"]) == 4


@pytest.mark.parametrize("redo", ["redo results", "jobs redo {job}"])
def test_a_run_after_a_redo_keeps_the_better_revision(run, world, redo):
    run(f"ocr a.pdf {CUT}")
    (job,) = jobs(world)
    run(f"{redo.format(job=job)} --max-tokens 4000")
    world.finish(job)
    for _ in range(2):
        assert run(f"ocr a.pdf {CUT}") == (0, [])
        assert (result_in(run.folder)["status"], result_in(run.folder)["revision"]) == ("complete", 2)
    assert len(result_in(run.folder)["pages"][1]["diagnostics"]["other_readings"]) == 1
    assert run(f"ocr a.pdf {CUT} --force") == (0, [1, 2, 3])


def test_a_forced_run_whose_pages_fail_keeps_the_result(run, world):
    run("ocr a.pdf")
    before, world.workers.failure = result_in(run.folder), "empty_reply"
    assert (run("ocr a.pdf --force")[0], result_in(run.folder)) == (1, before)
    assert run("report results")[0] == 0


def test_a_download_keeps_what_was_added_here_and_brings_a_later_revision(run, world, tmp_path):
    run(f"jobs submit a.pdf {CUT} --format txt,pdf")
    (job,) = jobs(world)
    world.finish(job)
    folder, download = tmp_path / "results" / job, f"jobs download {job}"
    run(download)
    run("export results --format alto")
    before = result_in(folder)
    assert (run(download)[0], result_in(folder)) == (0, before)
    run(f"jobs redo {job} --max-tokens 4000")
    world.finish(job)
    assert run(download)[0] == 0
    result = result_in(folder)
    assert (result["status"], result["revision"], result["export_errors"]) == ("complete", 2, {})
    assert sorted(result["files"]) == sorted(before["files"]) == sorted(path.name for path in folder.iterdir())
    assert result["pages"][1]["text"].split()[-1] in (folder / "document.alto.xml").read_text()
    assert (folder / "document.pdf").read_bytes() == world.http.get(world.job(job)["files"]["document.pdf"]).content


def test_a_download_brings_figures_that_were_added_at_the_deployment(run, world, tmp_path):
    picture = {"label": "Picture", "bbox": [0, 0, 50, 50], "text": "", "html": ""}
    world.workers.more_for = lambda _: {"width": 800, "height": 600, "blocks": [picture]}
    run("jobs submit a.pdf")
    (job,) = jobs(world)
    world.finish(job)
    run(f"jobs download {job}")
    world.api("POST", f"/v1/jobs/{job}/exports", json={"formats": ["figures"]})
    world.finish(job)
    assert run(f"jobs download {job}")[0] == 0
    folder, figure = tmp_path / "results" / job, "figures/page-0002-1.png"
    assert (figure in result_in(folder)["files"], (folder / figure).exists()) == (True, True)
    assert figure in (folder / "document.md").read_text()


def test_a_download_does_not_undo_a_redo_on_this_machine(run, world, tmp_path):
    run(f"jobs submit a.pdf {CUT} --format txt,pdf")
    (job,) = jobs(world)
    world.finish(job)
    run(f"jobs download {job}")
    assert run(f"redo results --local --model paddle --pages 2 --source {tmp_path}")[0] in (0, 3)
    before = {path: path.read_bytes() for path in (tmp_path / "results" / job).iterdir()}
    assert json.loads(before[tmp_path / "results" / job / "document.json"])["revision"] == 2
    assert run(f"jobs download {job}")[0] == 0
    assert {path: path.read_bytes() for path in before} == before


def test_the_report_lists_a_file_that_was_put_again_once_with_its_result(run, world, tmp_path):
    bucket = world.function("api").module.services().files.documents_bucket
    for pages in (1, 2):
        world.stack.s3.put_object(Bucket=bucket, Key="inbox/b.pdf", Body=scan(pages))
        world.run(120, step=10)
    run("ocr a.pdf")
    assert run("report")[0] == 0
    rows = list(csv.DictReader((tmp_path / "report/files.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["file"], row["pages"], row["result"]) for row in rows] == [
        ("a.pdf", "3", f"s3://{bucket}/jobs/{jobs(world)[0]}/"),
        ("b.pdf", "2", f"s3://{bucket}/results/b.pdf/"),
    ]


@pytest.mark.parametrize("name", ["served", "embedded"])
def test_the_settings_that_are_expected_of_a_deployment_have_the_fingerprint_of_its_own(name):
    served = {"engine": "surya", "max_tokens": 900, "fallback": "last"}
    last = {"engine": "chandra", "verify": "quick"}
    config = parse_config(
        {"models": {"served": served, "embedded": {"engine": "paddle", "fallback": "last"}, "last": last}}
    )
    default = config.settings_for(Options(model=name))
    view = ModelView(id=name, engine=default.engine, default=True, max_model_len=None, settings=default)
    choices = {"max_tokens": (0, 50), "max_continuations": (0, 7), "context_tokens": (0, 5000), "verify": ("off",)}
    choices["text_layer"] = ("auto",)
    for values in itertools.product(*((None, *values) for values in choices.values())):
        options = Options(model=name, **dict(zip(choices, values, strict=True)))
        assert fingerprint(expected_settings(view, options)) == fingerprint(config.settings_for(options))
