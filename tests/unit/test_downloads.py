"""A download into a folder that holds something other than a result of the same bytes."""

from dataclasses import replace

import pytest

import pagefleet
from pagefleet.errors import PagefleetError
from pagefleet.results.assembly import CANCELLED, DocumentFacts, assemble
from pagefleet.run.downloads import download_into
from tests.support.results import block, page_of, result_of, store

SOURCE = "s3://scans/scan.pdf"


def result(text, sha256, source=SOURCE, formats=("txt",)):
    document = result_of(page_of(block(f"<p>{text}</p>")), formats=list(formats))
    return document.model_copy(update={"sha256": sha256, "source": source, "page_count": 1})


def never_opened():
    return assemble(replace(DocumentFacts.of(result("", None)), page_count=None), [], CANCELLED)


def download(document, folder, **more):
    return download_into(folder, lambda to: sorted(store(document, to).iterdir()), **more)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("new", [never_opened(), result("Other", "b", "s3://elsewhere/scan.pdf")])
def test_a_result_is_not_replaced_by_another_file_s_or_by_a_job_that_never_opened_its_file(new, tmp_path):
    before = contents(store(result("Good", "a"), tmp_path))
    with pytest.raises(PagefleetError, match="is kept"):
        download(new, tmp_path)
    assert contents(tmp_path) == before


def test_a_job_that_never_opened_its_file_replaces_nothing_from_python_either(tmp_path):
    before = contents(store(result("Good", "a"), tmp_path))
    with pytest.raises(PagefleetError, match="is kept"):
        download(never_opened(), tmp_path, replaces_others=True)
    assert contents(tmp_path) == before


def test_a_document_json_that_is_no_result_is_not_replaced(tmp_path):
    (tmp_path / "document.json").write_text('{"mine": 1}')
    with pytest.raises(PagefleetError, match="cannot be opened"):
        download(result("New", "a"), tmp_path)
    assert contents(tmp_path) == {"document.json": '{"mine": 1}'}


@pytest.mark.parametrize("earlier", [never_opened(), result("Old", "a", formats=["txt", "md"])])
def test_a_changed_file_s_result_replaces_all_of_the_earlier_one(earlier, tmp_path):
    download(result("New", "b"), store(earlier, tmp_path))
    assert sorted(contents(tmp_path)) == ["document.json", "document.txt"]
    assert "New" in contents(tmp_path)["document.txt"]


@pytest.mark.parametrize("between", [None, result("Changed", "b")])
def test_a_result_that_is_downloaded_anew_shows_the_folder_s_corrections(between, tmp_path):
    download(result("Machine", "a"), tmp_path)
    pagefleet.correct(tmp_path, 1, "Person", block=1)
    (tmp_path / "document.json").unlink()
    if between:
        download(between, tmp_path)
    download(result("Machine", "a"), tmp_path)
    assert "Person" in contents(tmp_path)["document.txt"]
