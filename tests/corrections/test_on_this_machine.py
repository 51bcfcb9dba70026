"""A correction reaches every export, and no later command loses it."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pypdfium2 as pdfium
import pytest
from typer.testing import CliRunner

import pagefleet
from devstack.samples.files import encode
from devstack.samples.marks import Sheet
from pagefleet.cli.app import app

FORMATS = ["txt", "md", "hocr", "alto", "pdf", "html"]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    (folder / "scan.png").write_bytes(encode(Sheet().prose("The tenant pays 950 each month.").image()))
    pagefleet.read(folder / "scan.png", out=folder / "out", formats=FORMATS)
    return folder


@pytest.fixture
def result(first_run, tmp_path):
    return shutil.copytree(first_run / "out", tmp_path / "out") / "scan.png"


def run(*arguments):
    outcome = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def files_with(result, word):
    texts = {path.name: path.read_text(errors="ignore") for path in result.glob("document.*")}
    with pdfium.PdfDocument(result / "document.pdf") as pdf:
        texts["document.pdf"] = pdf[0].get_textpage().get_text_bounded()
    return sum(word in text for text in texts.values())


def stored(result):
    return json.loads((result / "document.json").read_text())


def test_a_correction_reaches_every_export_and_leaves_them_when_withdrawn(result):
    assert "The tenant pays 950" in run("blocks", result, "--page", 1)
    said = run("correct", result, "--page", 1, "--block", 1, "--text", "The landlady pays 950 each month.")
    assert 'block 1 was "The tenant pays' in said
    assert (files_with(result, "landlady"), stored(result)["revision"]) == (7, 2)
    assert "tenant" not in (result / "document.hocr").read_text()
    run("withdraw", result, "--page", 1)
    assert (files_with(result, "landlady"), files_with(result, "tenant")) == (0, 7)


def test_a_correction_survives_a_forced_run_a_redo_an_export_and_the_loss_of_the_result(first_run, result):
    pagefleet.correct(result, 1, "Signed by the landlady", add=True, by="clerk")
    again = ("ocr", first_run / "scan.png", "--out", result.parent, "--format", ",".join(FORMATS))
    for command in ((*again, "--force"), ("redo", result, "--pages", 1), ("export", result, "--format", "csv")):
        run(*command)
        assert files_with(result, "landlady") == 7
    (result / "document.json").unlink()
    run(*again)
    assert (files_with(result, "landlady"), stored(result)["pages"][0]["review"]["by"]) == (7, "clerk")


def test_the_searchable_pdf_is_corrected_when_the_scan_is_gone(result):
    path = result / "document.json"
    path.write_text(json.dumps(stored(result) | {"source": None}))
    pagefleet.correct(result, 1, "The landlady pays 950 each month.", block=1)
    assert (files_with(result, "landlady"), stored(result)["export_errors"]) == (7, {})


def test_reviews_at_the_same_time_are_all_kept(result):
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda name: pagefleet.correct(result, 1, f"Note {name}", add=True, by=name), "abc"))
    assert sorted(stored(result)["pages"][0]["text"].split("\n\n")[1:]) == ["Note a", "Note b", "Note c"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda result: pagefleet.accept(result, 2), "no page 2; it has 1"),
        (lambda result: pagefleet.accept(result.parent, 1), "no document.json"),
        (lambda result: pagefleet.correct(result, 1, "a"), "replace needs block"),
        (lambda result: pagefleet.correct(result, 1, "a", block=1, row=1), "cell needs column"),
        (lambda result: pagefleet.correct(result, "1", "a", block=1), "a page's number"),
    ],
)
def test_a_wrong_argument_is_a_usage_error(result, call, words):
    with pytest.raises(pagefleet.UsageError, match=words):
        call(result)
