"""The command line on this machine, run as a user runs it."""

import contextlib
import json
import os
import pty
import re
import shutil
import subprocess
import sys
import time
import zipfile

import pytest
import typer.main
from PIL import ImageFilter
from typer.testing import CliRunner

from devstack.harness.commands import free_port, pagefleet, result_in
from devstack.samples.files import CHECKOUT, SCANS, bad_files, encode, encrypted, pdf, text_page
from pagefleet.cli import flags as shared_flags
from pagefleet.cli.app import app
from pagefleet.config import load_config
from pagefleet.documents import file_sha256
from pagefleet.run.files import read_files
from pagefleet.run.inputs import find_inputs
from pagefleet.run.local import open_local
from pagefleet.run.observer import Observer
from pagefleet.schemas.options import Options

BLANK = encode(text_page())


def test_the_examples_are_read(tmp_path):
    done = pagefleet("ocr", SCANS, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.splitlines()[0] == "Reading on this machine with paddle"
    results = tmp_path / "results"
    first, second = (results / "ruling.pdf/document.txt").read_text().split("\f")
    assert all(word in first for word in ("società", "perché", "requête", "Gebühren", "mañana"))
    assert second == ""
    assert [page["status"] for page in result_in(results / "ruling.pdf")["pages"]] == ["ok", "blank"]
    columns = " ".join((results / "two-columns.jpg/document.txt").read_text().split())
    assert "stained along the lower edge. Scanning begins in the spring" in columns
    assert "| Rulings | 310 | 124,250 | 2,485.00 |" in (results / "table.tif/document.md").read_text()


def test_each_bad_file_fails_with_its_reason_and_the_rest_are_read(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for name, (content, _, _) in bad_files().items():
        (tmp_path / "in" / name).write_bytes(content)
    (tmp_path / "in/deep/good.png").write_bytes(encode(text_page("The appeal is upheld")))
    (tmp_path / "in/.DS_Store").write_bytes(b"junk")
    (tmp_path / "in/dangling.pdf").symlink_to("nowhere")
    done = pagefleet("ocr", "in", cwd=tmp_path)
    assert done.returncode == 1
    assert "9 files (8 failed, 1 complete)" in done.stderr
    assert (tmp_path / "results/deep/good.png/document.txt").read_text() == "The appeal is upheld\n"
    for name, (_, code, advice) in bad_files().items():
        result = result_in(tmp_path / "results" / name)
        assert (result["status"], result["error"]["code"], result["files"]) == ("failed", code, ["document.json"])
        assert advice in result["error"]["message"]
        assert f"{name}: failed\n  {code}: " in done.stderr


def test_a_suspect_page_is_named_in_the_summary(tmp_path):
    line = "The appeal is upheld and the order set aside"
    (tmp_path / "a.pdf").write_bytes(pdf(text_page(), text_page(line, line, line).filter(ImageFilter.GaussianBlur(4))))
    done = pagefleet("ocr", "a.pdf", cwd=tmp_path)
    assert done.returncode == 3
    assert "a.pdf: needs review\n  page 2 suspect (" in done.stderr


def test_pages_formats_and_a_password(tmp_path):
    (tmp_path / "a.pdf").write_bytes(encrypted(pdf(text_page(), text_page(), text_page())))
    flags = ["--password", "secret", "--out", "out"]
    assert pagefleet("ocr", "a.pdf", *flags, "--pages", "2-", "--format", "txt", cwd=tmp_path).returncode == 0
    result = result_in(tmp_path / "out/a.pdf")
    assert (result["page_count"], [page["page"] for page in result["pages"]]) == (3, [2, 3])
    assert sorted(path.name for path in (tmp_path / "out/a.pdf").iterdir()) == ["document.json", "document.txt"]
    assert "secret" not in (tmp_path / "out/a.pdf/document.json").read_text()
    for wrong, code in [([*flags, "--pages", "9"], "pages_out_of_range"), (["--out", "out"], "password_required")]:
        refused = pagefleet("ocr", "a.pdf", *wrong, cwd=tmp_path)
        assert (refused.returncode, code in refused.stderr, result_in(tmp_path / "out/a.pdf")) == (1, True, result)


def test_a_scan_that_lies_beside_its_result_is_neither_deleted_nor_replaced(tmp_path):
    (tmp_path / "a.pdf").write_bytes(scan := pdf(text_page()))
    pagefleet("ocr", "a.pdf", cwd=tmp_path)
    (tmp_path / "results/a.pdf/document.pdf").write_bytes(scan)
    statuses = [pagefleet("export", "results", "--format", name, cwd=tmp_path).returncode for name in ("hocr", "pdf")]
    assert (statuses, (tmp_path / "results/a.pdf/document.pdf").read_bytes()) == ([0, 1], scan)


def test_files_with_the_same_name_never_overwrite_each_others_results(tmp_path):
    for width, folder in enumerate("abc", 100):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "scan.png").write_bytes(encode(text_page(size=(width, 100))))
    pagefleet("ocr", "a", "b/scan.png", "a/scan.png", cwd=tmp_path)
    pagefleet("ocr", "c/scan.png", cwd=tmp_path)
    (tmp_path / "b/scan.png").write_bytes(encode(text_page(size=(200, 100))))
    pagefleet("ocr", "b/scan.png", cwd=tmp_path)
    widths = {folder.name: result_in(folder)["pages"][0]["width"] for folder in (tmp_path / "results").iterdir()}
    assert widths == {"scan.png": 100, "scan.png~2": 200, "scan.png~3": 102}


@pytest.mark.anyio
async def test_files_with_the_same_name_get_folders_in_the_order_given_even_if_the_first_is_slow(tmp_path, monkeypatch):
    def slow_first(path):
        time.sleep(0.3 * (path.parent.name == "a"))
        return file_sha256(path)

    monkeypatch.setattr("pagefleet.run.source_file.file_sha256", slow_first)
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "scan").write_text(folder)
    files, observer = find_inputs([tmp_path / "a", tmp_path / "b"], None), Observer()
    async with open_local(load_config(None), Options(), None, observer) as backend:
        await read_files(files, backend, tmp_path / "out", observer, force=False)
    assert [result_in(tmp_path / "out" / name)["source"] for name in ("scan", "scan~2")] == [
        one.source for one in files
    ]


def test_json_gives_a_line_for_each_file_and_nothing_else(tmp_path):
    (tmp_path / "a\x1b.png").write_bytes(BLANK)
    (tmp_path / "b.pdf").write_bytes(b"")
    done = pagefleet("ocr", ".", "--json", cwd=tmp_path)
    lines = sorted(map(json.loads, done.stdout.splitlines()), key=lambda line: line["name"])
    assert [(line["folder"], line["status"], line["summary"]["pages"]) for line in lines] == [
        ("results/a\x1b.png", "complete", {"blank": 1}),
        ("results/b.pdf", "failed", {}),
    ]
    assert (done.returncode, "\x1b" in done.stdout) == (1, False)
    assert json.loads(pagefleet("report", "results", "--json", cwd=tmp_path).stdout)["files"]["failed"] == 1
    assert json.loads(pagefleet("models", "--json", cwd=tmp_path).stdout.splitlines()[0])["name"] == "paddle"


@pytest.mark.parametrize(("typed", "offered"), [("jobs w", ["wait"]), ("ocr --fo", ["--format", "--force"])])
def test_a_shell_can_complete_commands_and_flags(tmp_path, typed, offered):
    asking = {"_PAGEFLEET_COMPLETE": "complete_bash", "COMP_WORDS": f"pagefleet {typed}", "COMP_CWORD": "2"}
    assert pagefleet(cwd=tmp_path, env=asking).stdout.split() == offered


def commands(command, *path):
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, *path, name)


COMMANDS = list(commands(typer.main.get_command(app)))


def test_help_imports_no_slow_library():
    """Counts imports rather than seconds, so that a busy machine cannot fail it."""
    program = f"""
import sys
before = set(sys.modules)
from pagefleet.cli.app import app
for command in {COMMANDS}:
    assert app([*command, "--help"], standalone_mode=False) == 0
print(*set(sys.modules) - before, file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    packages = {name.partition(".")[0] for name in done.stderr.split()}
    assert done.stdout.count("Usage:") == len(COMMANDS) > 20
    assert packages - sys.stdlib_module_names <= {"pagefleet", "typer", "annotated_doc", "shellingham"}
    assert "asyncio" not in packages


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_help_shows_no_python_type_and_no_truncated_summary(command):
    shown = CliRunner().invoke(app, [*command, "--help"]).output
    assert shown.startswith("Usage:")
    assert re.findall(r"<.*?>|[a-z,]\.\.\.", shown) == []


def test_the_shared_flags_arrive_as_one_options_object():
    probe, received = typer.Typer(), []

    @probe.command()
    @shared_flags.options_from(shared_flags.READ)
    def read(options):
        received.append(options)

    typed = "--model m --format txt,md --pages 2 --password p --max-tokens 0 --max-continuations 1 --context-tokens 9"
    for arguments in ("", f"{typed} --text-layer auto --verify quick --force --metadata case=7"):
        CliRunner().invoke(probe, arguments, catch_exceptions=False)
    budgets = {"max_tokens": 0, "max_continuations": 1, "context_tokens": 9}
    given = Options(
        model="m",
        formats=["txt", "md"],
        pages="2",
        password="p",
        text_layer="auto",
        verify="quick",
        reuse=False,
        metadata={"case": "7"},
        **budgets,
    )
    assert received == [Options(), given]
    assert given.model_fields_set == set(Options.model_fields)


def test_ctrl_c_while_a_command_loads_its_libraries_prints_nothing(tmp_path):
    (tmp_path / "pydantic.py").write_text("raise KeyboardInterrupt")
    done = pagefleet("models", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stderr) == (130, "")


def test_a_file_that_is_done_is_skipped_unless_forced_and_results_are_not_taken_for_input(tmp_path):
    (tmp_path / "a.png").write_bytes(BLANK)
    runs = []
    for flags in ([], [], ["--force"]):
        assert pagefleet("ocr", ".", *flags, cwd=tmp_path).returncode == 0
        runs.append(result_in(tmp_path / "results/a.png")["job_id"])
    assert runs[0] == runs[1] != runs[2]


def test_a_files_name_cannot_send_escape_sequences_to_the_terminal(tmp_path):
    (tmp_path / "[red]\x1b[2J.png").write_bytes(BLANK)
    assert r"[red]\x1b[2J.png" in pagefleet("ocr", ".", cwd=tmp_path).stderr


def test_a_terminal_gets_a_progress_bar(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(text_page(), text_page()))
    ours, theirs = pty.openpty()
    command, shown = [sys.executable, "-m", "pagefleet", "ocr", "a.pdf"], b""
    with subprocess.Popen(command, cwd=tmp_path, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    assert b"2/2" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.pdf"], "does not exist"),
        (["a.png", "--format", "docx"], "unknown format"),
        (["a.png", "--model", "padle"], "did you mean 'paddle'"),
        (["a.png", "--max-tokens", "-1"], "max_tokens"),
        (["a.png", "--model", "paddle", "--server", "http://127.0.0.1:1"], "takes no --server"),
        (["a.png", "--server", "127.0.0.1:8000"], "http://"),
        (["a.png", "--api", "http://127.0.0.1:1", "--local"], "cannot go with"),
        (["a.png", "--api", "http://127.0.0.1:1"], "PAGEFLEET_API_KEY"),
        (["a.png", "--config", "a.png"], "a.png is not"),
        (["a.png", "--out", "a.png"], "Cannot make the folder"),
    ],
)
def test_wrong_usage(tmp_path, arguments, message):
    (tmp_path / "a.png").write_bytes(BLANK)
    done = pagefleet("ocr", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr


def test_local_wins_over_the_environment(tmp_path):
    (tmp_path / "a.png").write_bytes(BLANK)
    environment = {"PAGEFLEET_API": f"http://127.0.0.1:{free_port()}", "PAGEFLEET_API_KEY": "key"}
    assert pagefleet("ocr", "a.png", "--local", cwd=tmp_path, env=environment).returncode == 0


def test_the_wheel_holds_the_library_alone_and_reads_a_scan_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"pagefleet"}
        wheel.extractall(tmp_path / "site")
    shutil.copy(SCANS / "table.tif", tmp_path)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = [sys.executable, "-c", "import pagefleet; print(pagefleet.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, env=environment, text=True).startswith(str(tmp_path))
    assert pagefleet("ocr", "table.tif", cwd=tmp_path, env=environment).returncode == 0
    assert "Deeds" in (tmp_path / "results/table.tif/document.txt").read_text()
