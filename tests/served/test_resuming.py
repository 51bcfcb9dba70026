"""Reading only the pages that are left: after an interruption, with new settings, and in a redo."""

import os
import signal

import psutil
import pytest

from devstack.harness.commands import eventually, pagefleet, result_in, running
from devstack.samples.files import pdf, text_page
from devstack.samples.prose import prose
from devstack.simulation.vllm import MODEL, Say, div
from pagefleet.cli.exits import PAGES_ARE_KEPT

SHORT, LONG = div("<p>A short page.</p>"), div(f"<p>{prose(400)}</p>")
CUT = ["--max-tokens", "200", "--max-continuations", "0"]
# surya's engine would load torch in every run.
CONFIG = f'[models.m]\nengine = "chandra"\nweights = "{MODEL}"\nctx = 18432\nverify = "off"\n'


def attached_to(server):
    return ["--server", server.url, "--config", "c.toml"]


@pytest.fixture
def run(server, tmp_path):
    """The second page is the wide one, and has more text than CUT allows."""
    (tmp_path / "a.pdf").write_bytes(
        pdf(*(text_page(*["A line of print"] * 4, size=(wide, 600)) for wide in (500, 900, 500)))
    )
    server.script = lambda seen: LONG if seen.size[0] > seen.size[1] else SHORT
    (tmp_path / "c.toml").write_text(CONFIG)

    def run(*arguments):
        """The exit status, and how many requests the model got."""
        before = len(server.seen)
        done = pagefleet(*arguments, *attached_to(server) * (arguments[0] != "export"), cwd=tmp_path)
        run.said = done.stderr
        return done.returncode, len(server.seen) - before

    return run


def test_a_file_is_done_until_a_budget_the_context_length_or_the_weights_change(run, server, tmp_path):
    assert run("ocr", "a.pdf", *CUT) == (3, 3)
    assert run("ocr", "a.pdf", *CUT) == (3, 0)
    assert "cut_off: pages 2" in run.said
    assert run("ocr", "a.pdf", *CUT, "--format", "hocr") == (3, 0)
    assert (tmp_path / "results/a.pdf/document.hocr").exists()
    assert run("ocr", "a.pdf") == (0, 3)
    server.context_length = 9000
    assert run("ocr", "a.pdf") == (0, 3)
    (tmp_path / "c.toml").write_text(f'{CONFIG}revision = "b2"')
    assert run("ocr", "a.pdf") == (0, 3)


def test_a_redo_reads_the_flagged_page_and_a_later_run_keeps_it(run, tmp_path):
    run("ocr", "a.pdf", *CUT)
    assert run("redo", "results", "--max-tokens", "100") == (3, 1)
    assert result_in(tmp_path / "results/a.pdf")["pages"][1]["diagnostics"]["cap"] == 200
    assert run("redo", "results/a.pdf", "--max-tokens", "0") == (0, 1)
    assert run("ocr", "a.pdf", *CUT) == (0, 0)
    result = result_in(tmp_path / "results/a.pdf")
    assert (result["status"], result["revision"]) == ("complete", 3)
    assert prose(400) in (tmp_path / "results/a.pdf/document.txt").read_text()
    explanation = pagefleet("explain", "results/a.pdf", "--page", "2", cwd=tmp_path).stdout
    assert explanation.count("Another reading, by m (truncated, cut_off") == 2


def test_exports_are_made_later_and_only_from_the_very_same_scan(run, tmp_path):
    run("ocr", "a.pdf")
    (tmp_path / "a.pdf").rename(tmp_path / "moved.pdf")
    assert run("export", "results", "--format", "pdf,alto") == (1, 0)
    assert "no pdf file (source_unreadable)" in run.said
    (tmp_path / "a.pdf").write_bytes(pdf(text_page("Another file")))
    assert run("redo", "results", "--pages", "1") == (1, 0)
    assert "source_changed" in run.said
    assert run("export", "results/a.pdf/document.json", "--format", "pdf", "--source", "moved.pdf") == (0, 0)
    result, names = (
        result_in(tmp_path / "results/a.pdf"),
        (path.name for path in (tmp_path / "results/a.pdf").iterdir()),
    )
    assert (sorted(result["files"]), len(result["files"]), result["export_errors"]) == (sorted(names), 5, {})


def killed_while_stalled(server, tmp_path, arguments, how, is_ready):
    script = server.script
    server.script = lambda seen: Say(LONG, breaks_after=9, how="stall") if script(seen) == LONG else SHORT
    with running(*arguments, *attached_to(server), cwd=tmp_path) as process:
        eventually(lambda: server.running and is_ready())
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, how)  # As a terminal does.
        said = process.communicate(timeout=60)[1].splitlines()
    if how == signal.SIGINT:
        assert (process.returncode, said[1:]) == (130, [f"Interrupted. {PAGES_ARE_KEPT}"])
        assert [child for child in children if child.is_running()] == []
    server.script = script


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_from_the_pages_that_it_had(run, server, tmp_path, how):
    journal = tmp_path / "results/a.pdf/.unfinished.jsonl"
    killed_while_stalled(server, tmp_path, ["ocr", "a.pdf"], how, lambda: journal.read_text().count("\n") == 3)
    with journal.open("a") as file:
        file.write('{"page": 2, "status": "o')
    assert run("ocr", "a.pdf") == (0, 1)
    assert (result_in(journal.parent)["summary"]["pages"], journal.exists()) == ({"ok": 3}, False)


def test_a_redo_that_is_killed_leaves_the_old_result_intact(run, server, tmp_path):
    run("ocr", "a.pdf", *CUT)
    before = {path: path.read_bytes() for path in (tmp_path / "results/a.pdf").iterdir()}
    killed_while_stalled(server, tmp_path, ["redo", "results", "--max-tokens", "0"], signal.SIGKILL, lambda: True)
    assert {path: path.read_bytes() for path in (tmp_path / "results/a.pdf").iterdir()} == before


def test_a_fallback_reads_only_the_flagged_page(run, server, tmp_path):
    config = f'[models.a]\nengine = "surya"\nfallback = "b"\n[models.b]\nengine = "chandra"\nserver = "{server.url}"'
    (tmp_path / "c.toml").write_text(config)
    assert run("ocr", "a.pdf", "--verify", "off", *CUT) == (0, 4)
    pages = result_in(tmp_path / "results/a.pdf")["pages"]
    assert ([page["model"] for page in pages], pages[1]["diagnostics"]["kept"]["model"]) == (["a", "b", "a"], "b")
    listed = [line.split()[:5] for line in pagefleet("models", "--config", "c.toml", cwd=tmp_path).stdout.splitlines()]
    assert listed[1] == ["a", "(default)", "surya", "18432", "b"]
