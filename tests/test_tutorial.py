"""The README, the tutorial and the how-tos that need no deployment work as written, and print what they show."""

import re
import shutil

import pypdfium2
import pytest

from devstack.samples.files import CHECKOUT, pdf, text_page
from devstack.simulation.vllm import FakeVllm
from tests.support.docs import run_steps, shell_steps
from tests.support.replies import REPLIES

TEXT = "The appeal is upheld"


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(CHECKOUT / "examples/scans", tmp_path / "examples/scans")
    (tmp_path / "scans/2024").mkdir(parents=True)
    for name in ("scan.pdf", "scans/2024/a.pdf"):
        (tmp_path / name).write_bytes(pdf(text_page(TEXT)))
    return tmp_path


def test_the_readme_shows_the_real_output(folder):
    ((commands, sample),) = shell_steps("README.md")
    assert "| Deeds |" in sample
    # Its sample is the Markdown alone, without the progress lines.
    run_steps([(commands, sample)], folder, prelude='pagefleet() { command pagefleet "$@" 2>/dev/null; }\n')


def test_the_tutorial_flags_a_page_and_ends_with_it_fixed(folder):
    note_status = 'pagefleet() { local status=0; command pagefleet "$@" || status=$?; echo $1=$status >>statuses; }\n'
    run_steps(shell_steps("tutorial.md"), folder, prelude=note_status)
    assert (folder / "statuses").read_text().split() == ["ocr=0", "ocr=3", "explain=0", "export=3", "redo=3", "ocr=0"]
    assert not (folder / "results/newsletter.jpg/document.html").exists()


def test_a_folder_is_read_resumed_and_reported_on(folder):
    run_steps(shell_steps("ocr-a-folder.md"), folder)
    assert TEXT in (folder / "text/2024/a.pdf/document.txt").read_text()
    assert (folder / "report/report.html").exists()


def test_a_searchable_pdf_is_made(folder):
    run_steps(shell_steps("make-a-searchable-pdf.md"), folder)
    with pypdfium2.PdfDocument(folder / "results/scan.pdf/document.pdf") as document:
        assert TEXT in document[0].get_textpage().get_text_range()


def run_with_a_server(page, folder, key=None):
    with FakeVllm(script=lambda seen: REPLIES["granite"]("The appeal was upheld"), api_key=key) as server:
        flags = f"--server {server.url} --verify off"
        run_steps([(re.sub(r"--server \S+", flags, code), sample) for code, sample in shell_steps(page)], folder)


@pytest.mark.parametrize(
    ("page", "key"),
    [("use-your-own-gpu.md", None), ("use-a-model-server.md", "YOUR_KEY"), ("use-runpod-without-aws.md", "YOUR_KEY")],
)
def test_a_model_server_reads_the_scan(folder, page, key):
    run_with_a_server(page, folder, key)
    assert "The appeal was upheld" in (folder / "results/scan.pdf/document.txt").read_text()


def test_two_models_are_compared(folder):
    for name in ("pilot/scans", "pilot/truth"):
        (folder / name).mkdir(parents=True)
    shutil.copy(folder / "scan.pdf", folder / "pilot/scans")
    (folder / "pilot/truth/scan.txt").write_text(TEXT)
    run_with_a_server("compare-models.md", folder)
    assert '">Word error</th><td>0.00%</td><td>25.0%</td>' in (folder / "score.html").read_text()
