"""`metadata`: its limits, and `--metadata` on this machine."""

import json

import pytest

from pagefleet.errors import UsageError
from pagefleet.schemas.options import Options
from tests.support.scripted_runs import Commands, scan


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "a.pdf").write_bytes(scan(2))
    return Commands(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({str(number): "" for number in range(21)}, "20 pairs"),
        ({"a": "é" * 1024}, "2,048 bytes"),
        ({"a" * 65: ""}, "1 to 64 characters"),
        ({"a=b": ""}, "no ="),
        ({"a": "one\ntwo"}, "control characters"),
        ({"a": "\udcff"}, "metadata"),
        ({"é": "1", "e\u0301": "2"}, "twice"),
        ({"a": 1}, "valid string"),
    ],
)
def test_metadata_past_its_limits_is_refused(metadata, message):
    with pytest.raises(UsageError, match=message):
        Options.of({"metadata": metadata})


def test_a_request_is_hashed_the_same_without_metadata_as_before_and_in_any_order():
    assert "metadata" not in Options().model_dump_json()
    assert len({Options(metadata=dict.fromkeys(keys, "")).model_dump_json() for keys in ("ab", "ba")}) == 1


def test_it_is_kept_by_later_commands_and_changed_without_reading_a_page(run):
    assert run("ocr a.pdf --pages 1 --metadata case=a=1 --metadata box=")[0] == 0
    for line in ("ocr a.pdf", "ocr a.pdf --force", "export results --format alto", "redo results --pages 1"):
        assert run(line)[0] == 0
        assert run.result["metadata"] == {"box": "", "case": "a=1"}
    files, revision = run.files(), run.result["revision"]
    assert run("ocr a.pdf --metadata case=2") == (0, [])
    assert (run.result["metadata"], run.files(), run.result["revision"]) == ({"case": "2"}, files, revision)
    assert sorted(run.result["files"]) == files
    run("report results")
    assert json.loads((run.folder / "report/report.json").read_text())["files"][0]["metadata"] == {"case": "2"}


def test_a_finished_result_takes_new_metadata(run):
    run("ocr a.pdf")
    assert (run("ocr a.pdf --metadata case=2"), run.result["metadata"]) == ((0, []), {"case": "2"})


@pytest.mark.parametrize("flags", ["--metadata case", "--metadata a=1 --metadata a=2"])
def test_an_unclear_flag_reads_nothing(run, flags):
    with pytest.raises(UsageError, match="--metadata"):
        run(f"ocr a.pdf {flags}")
    assert not run.result_folder.exists()
