"""No command on this machine makes a result worse, and none reads a page twice."""

import csv
import json
import os

import pytest

from pagefleet.exports import registry
from pagefleet.run import result_folders
from tests.support.scripted_runs import Commands, scan


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "a.pdf").write_bytes(scan(3))
    return Commands(tmp_path, monkeypatch)


def on_pages(fate, *numbers):
    return lambda number, _: fate if number in numbers else "ok"


def read_by(model, *numbers):
    return [(model, number) for number in numbers]


def test_another_format_keeps_the_earlier_ones_untouched(run):
    run("ocr a.pdf --format txt,md,pdf,html")
    before = {name: (run.result_folder / name).stat().st_ino for name in run.files() if name != "document.json"}
    assert run("ocr a.pdf --format hocr") == (0, [])
    assert {name: (run.result_folder / name).stat().st_ino for name in before} == before
    assert (sorted(run.result["files"]), run.result["revision"]) == (run.files(), 1)
    assert len(run.files()) == 6


def test_other_pages_are_added_and_every_export_is_written_again(run):
    run("ocr a.pdf --pages 1 --format txt,alto")
    assert run("ocr a.pdf --pages 2 --format md") == (0, read_by("a", 2))
    assert run("ocr a.pdf") == (0, read_by("a", 3))
    assert run("ocr a.pdf --pages 2") == (0, [])
    assert (run.result["summary"]["pages"], run.result["settings"]["pages"]) == ({"ok": 3}, None)
    assert (run.result_folder / "document.txt").read_text().count("rent") == 3
    assert (run.result_folder / "document.alto.xml").read_text().count("rent") == 3


@pytest.mark.parametrize("dead", [(2, 3), (1, 2, 3)])
@pytest.mark.parametrize("flags", ["--force", "--model b"])
def test_a_server_that_dies_leaves_the_pages_and_the_exit_status_tells(run, flags, dead):
    run("ocr a.pdf")
    text = (run.result_folder / "document.txt").read_text()
    run.model.fate = on_pages("dead", *dead)
    assert run(f"ocr a.pdf {flags}")[0] == 1
    assert "server_dead" in run.said
    assert (run.result["status"], (run.result_folder / "document.txt").read_text()) == ("complete", text)
    assert run("report results") == (0, [])
    run.model.fate = on_pages("ok")
    assert run("ocr a.pdf") == (0, [])
    assert run("ocr a.pdf --model b") == (0, read_by("b", *(dead if "b" in flags else (1, 2, 3))))


def test_each_model_reads_each_page_once(run):
    run("ocr a.pdf")
    assert run("ocr a.pdf --model b --pages 2") == (0, read_by("b", 2))
    assert run("ocr a.pdf --model b") == (0, read_by("b", 1, 3))
    assert [run(f"ocr a.pdf --model {model}") for model in "ab"] == [(0, [])] * 2
    assert "already done" in run.said


def test_a_fallbacks_reading_counts_for_its_own_model_too(run):
    run("ocr a.pdf --pages 1")
    run.model.fate = lambda number, settings: "dead" if (number, settings.model) == (2, "chain") else "ok"
    assert run("ocr a.pdf --model chain") == (0, [("b", 2), *read_by("chain", 1, 2, 3)])
    assert run("ocr a.pdf --model chain") == (0, [])
    assert run("ocr a.pdf --model b") == (0, read_by("b", 1, 3))


@pytest.mark.parametrize("flags", ["", "--force", "--model b", "--model b --force"])
def test_a_run_without_verification_does_not_clear_a_disputed_page(run, flags):
    run.model.fate = on_pages("disputed", 2)
    run("ocr a.pdf")
    assert run(f"ocr a.pdf --verify off {flags}")[0] == 3
    assert run.result["summary"]["reasons"] == {"number_differs": [2]}


def test_verifying_an_unverified_result_flags_its_wrong_page(run):
    run.model.fate = on_pages("disputed", 2)
    assert run("ocr a.pdf --verify off")[0] == 0
    assert run("ocr a.pdf --verify full") == (3, read_by("a", 1, 2, 3))


def test_a_killed_runs_pages_outlive_a_run_with_other_flags_and_one_that_fails(run):
    run.model.fate = on_pages("killed", 3)
    assert run("ocr a.pdf") == (None, read_by("a", 1, 2))
    assert run("ocr a.pdf --pages 9") == (1, [])
    assert run("ocr a.pdf --model b --pages 1") == (0, read_by("b", 1))
    assert [page["model"] for page in run.result["pages"]] == ["b", "a"]
    run.model.fate = on_pages("ok")
    assert run("ocr a.pdf") == (0, read_by("a", 3))


def test_a_killed_run_does_not_undo_a_later_redo(run):
    run.model.fate = on_pages("cut", 1)
    run("ocr a.pdf")
    run.model.fate = lambda number, _: {1: "cut", 2: "ok", 3: "killed"}[number]
    run("ocr a.pdf --force")
    run.model.fate = on_pages("ok")
    run("redo results")
    assert run("ocr a.pdf") == (0, [])


def test_a_file_that_cannot_be_opened_now_keeps_its_result(run):
    (run.folder / "in").mkdir()
    (run.folder / "a.pdf").rename(run.folder / "b")
    (run.folder / "in/a.pdf").symlink_to("../b")
    run("ocr in")
    before = run.result
    (run.folder / "b").unlink()
    assert (run("ocr in"), run.result) == ((1, []), before)


def test_an_export_that_cannot_be_written_again_stays_and_is_written_later(run, monkeypatch):
    run("ocr a.pdf --pages 1 --format hocr")
    with monkeypatch.context() as patch:
        patch.setitem(registry.WRITERS, "hocr", lambda *_: 1 / 0)
        assert run("ocr a.pdf --format txt,alto")[0] == 1
    assert "document.hocr is left as it was" in run.said
    assert ("document.hocr" in run.files(), "document.hocr" in run.result["files"]) == (True, False)
    assert run("ocr a.pdf --format txt") == (0, [])
    assert (run.result_folder / "document.hocr").read_text().count("rent") == 3


def test_a_format_that_never_worked_does_not_fail_runs_that_do_not_ask_for_it(run, monkeypatch):
    monkeypatch.setitem(registry.WRITERS, "hocr", lambda *_: 1 / 0)
    assert [run(f"ocr a.pdf --format {name}")[0] for name in ("hocr", "hocr", "txt")] == [1, 1, 0]


def test_a_deleted_export_is_written_again_and_unknown_files_stay(run):
    run("ocr a.pdf")
    (run.result_folder / "document.md").rename(run.result_folder / "notes.md")
    assert run("ocr a.pdf --format txt") == (0, [])
    assert run.files() == ["document.json", "document.md", "document.txt", "notes.md"]


def overwrite(path, content):
    """In place and with the same time of modification, as `cp -p` does."""
    status = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def texts_of(run, content):
    (run.folder / "clean.pdf").write_bytes(content)
    run("ocr clean.pdf --out clean --force")
    return (run.folder / "clean/clean.pdf/document.txt").read_text()


@pytest.mark.parametrize("when", [1, 3])
def test_a_file_that_is_overwritten_during_a_run_is_read_anew(run, when):
    expected, pending = texts_of(run, new := scan(3, width=80)), [when]

    def fate(number, _):
        if number in pending:
            pending.clear()
            overwrite(run.folder / "a.pdf", new)
        return "ok"

    run.model.fate = fate
    assert run("ocr a.pdf")[0] == 0
    assert (run.result_folder / "document.txt").read_text() == expected
    assert run("ocr a.pdf") == (0, [])


def test_a_file_that_is_overwritten_during_its_exports_is_read_anew(run, monkeypatch):
    expected, write_pdf = texts_of(run, new := scan(3, width=80)), registry.WRITERS["pdf"]

    def write_and_overwrite(*arguments):
        monkeypatch.setitem(registry.WRITERS, "pdf", write_pdf)
        write_pdf(*arguments)
        overwrite(run.folder / "a.pdf", new)

    monkeypatch.setitem(registry.WRITERS, "pdf", write_and_overwrite)
    assert run("ocr a.pdf --format txt,pdf")[0] == 0
    assert (run.result_folder / "document.txt").read_text() == expected


@pytest.mark.parametrize("command", ["ocr a.pdf --force", "redo results --pages 1-3"])
def test_a_file_that_keeps_changing_fails_and_keeps_its_result(run, command):
    run("ocr a.pdf")
    before = run.result
    run.model.fate = lambda *_: overwrite(run.folder / "a.pdf", scan(3, 80 + len(run.model.asked))) or "ok"
    assert (run(command)[0], run.result) == (1, before)
    assert "source_changed" in run.said


def reported(run):
    status, _ = run("report results")
    rows = list(csv.reader((run.folder / "report/files.csv").read_text("utf-8-sig").splitlines()))[1:]
    return status, sorted((name, outcome, code) for name, outcome, _, _, code, *_ in rows)


def test_the_report_lists_the_files_of_a_killed_run_until_they_are_read(run):
    (run.folder / "c.toml").write_text((run.folder / "c.toml").read_text() + "[models.a.fleet]\npages_per_worker = 1\n")
    (run.folder / "in").mkdir()
    for number in range(8):
        (run.folder / f"in/{number}.pdf").write_bytes(scan(3 if number else 1, 60 + number))
    run("ocr in/6.pdf --pages 1")
    # Two files are read at once, so the one-page file has ended by the time that two others have reached page 2.
    second_pages = iter(["stuck"])
    run.model.fate = lambda number, _: next(second_pages, "killed") if number == 2 else "ok"
    run("ocr in")
    assert not (run.folder / "results/7.pdf").exists()
    unfinished = [(f"{number}.pdf", "skipped", "unfinished") for number in range(1, 8)]
    assert reported(run) == (1, [("0.pdf", "complete", ""), *unfinished])
    assert "8 files (1 complete, 7 skipped)" in run.said
    run.model.fate = on_pages("cut", 2)
    run("ocr in/1.pdf")
    assert reported(run)[1][1:] == [("1.pdf", "needs_review", ""), *unfinished[1:]]
    (run.folder / "in/7.pdf").unlink()
    run("ocr in")
    assert (reported(run)[0], len(reported(run)[1])) == (3, 7)
    assert [path.name for path in (run.folder / "results").iterdir() if path.is_file()] == []


def test_the_report_lists_a_file_whose_result_could_not_be_written(run, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (run.folder / "in/deep").mkdir(parents=True)
    (run.folder / "in/deep/b.pdf").write_bytes(scan(1))
    (run.folder / "results").mkdir()
    (run.folder / "results/deep").write_text("A file is in the folder's way.")
    with monkeypatch.context() as patch:
        patch.setattr(result_folders, "write_exports", full_disk)
        assert run("ocr a.pdf in")[0] == 1
    assert reported(run) == (1, [("a.pdf", "failed", "write_failed"), ("deep/b.pdf", "failed", "write_failed")])
    (run.folder / "results/deep").unlink()
    assert run("ocr a.pdf in") == (0, read_by("a", 1))
    assert reported(run)[0] == 0
    assert json.loads((run.folder / "report/report.json").read_text())["totals"]["listed"] == 2
