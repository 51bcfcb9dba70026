"""`pagefleet dataset`, read back with DuckDB. S3 is moto, on loopback."""

import json
import sys

import duckdb
import pytest
from moto.server import ThreadedMotoServer

from devstack.aws.credentials import aws_client, aws_environment
from devstack.harness.commands import pagefleet
from devstack.samples.files import CHECKOUT
from pagefleet import Reason, UsageError
from pagefleet.cli.dataset import write_dataset
from pagefleet.exports import dataset
from pagefleet.results.assembly import DocumentFacts, assemble
from tests.support.results import block, page_of, result_of, store

ODD = 'Città "1"\u2028😀, =1+1'
BUCKET = "dataset-results"


@pytest.fixture
def results(tmp_path):
    first = result_of(page_of(block(ODD), risk=0.01), page_of(block("Two"), number=2, status="suspect"), name="a/é.pdf")
    first.sha256, first.metadata = "abc", {"case": "17"}
    store(first, tmp_path / "results/a/é.pdf")
    store(result_of(page_of(status="blank"), name="b.png"), tmp_path / "results/b.png")
    refused = DocumentFacts(
        "id", "c.doc", None, first.settings, error=Reason(code="empty_file", message="It is empty.")
    )
    store(assemble(refused, []), tmp_path / "results/c.doc")
    return tmp_path / "results"


def query(path, columns, rest=""):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        return database.execute(f"SELECT {columns} FROM '{path}' {rest}").fetchall()


@pytest.mark.parametrize("name", ["pages.parquet", "new/pages.jsonl"])
def test_each_page_is_a_row(results, tmp_path, name):
    done = pagefleet("dataset", "results/", "--markdown", "--out", name, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "c.doc has no pages: It is empty.\n")
    assert done.stdout == f"3 pages of 2 files, 1 of them flagged; files without rows: 1. The dataset is {name}\n"
    assert query(tmp_path / name, "name, page, status, risk, reasons, model, sha256, metadata['case'], text") == [
        ("a/é.pdf", 1, "ok", 0.01, [], "m", "abc", "17", ODD),
        ("a/é.pdf", 2, "suspect", 0.1, ["why"], "m", "abc", "17", "Two"),
        ("b.png", 1, "blank", 0, [], "m", None, None, ""),
    ]
    assert query(tmp_path / name, "markdown", "WHERE status = 'blank'") == [("<!-- page 1 -->",)]
    assert query(tmp_path / name, "result", "WHERE flagged") == [((results / "a/é.pdf").as_uri(),)]


def test_rows_are_written_in_groups_and_an_older_or_resaved_result_gives_them_too(results, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_ROW_GROUP_CHARACTERS", 1)
    old = json.loads((CHECKOUT / "tests/compatibility/v1/document.json").read_text())
    (results / "document.json").write_text(json.dumps(old, sort_keys=True, indent=2), "utf-8-sig", newline="\r\n")
    assert write_dataset(str(results), out := tmp_path / "a.parquet", as_json=False) == 0
    assert query(out, "text")[: len(old["pages"])] == [(page["text"],) for page in old["pages"]]
    assert duckdb.sql(f"SELECT num_row_groups FROM parquet_file_metadata('{out}')").fetchall() == [
        (len(old["pages"]) + 3,)
    ]


def test_a_damaged_result_is_named_and_gives_no_rows(results, tmp_path, capsys):
    damaged = results / "a/é.pdf/document.json"
    damaged.write_bytes(damaged.read_bytes()[:-100])
    assert write_dataset(str(results), out := tmp_path / "a.jsonl", as_json=True) == 1
    printed = capsys.readouterr()
    assert "a/%C3%A9.pdf: its document.json cannot be read: it is truncated" in printed.err
    assert (query(out, "name"), json.loads(printed.out)["unreadable"]) == ([("b.png",)], 1)


@pytest.mark.parametrize(
    ("location", "out", "cause"),
    [
        ("nowhere", "old.jsonl", "There is no document.json at nowhere"),
        ("results", "a.csv", ".parquet or .jsonl"),
        ("results", "s3://bucket/a.jsonl", "a file on this machine"),
        ("results", "old.jsonl/a.jsonl", "cannot be written"),
    ],
)
def test_a_mistake_is_named_and_the_earlier_dataset_is_kept(results, tmp_path, location, out, cause):
    (tmp_path / "old.jsonl").write_text("old")
    done = pagefleet("dataset", location, "--out", out, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert (sorted(path.name for path in tmp_path.iterdir()), (tmp_path / "old.jsonl").read_text()) == (
        ["old.jsonl", "results"],
        "old",
    )


@pytest.mark.parametrize(("package", "location"), [("pyarrow.parquet", "results"), ("boto3", "s3://bucket")])
def test_a_missing_package_gives_the_command_that_installs_it(tmp_path, monkeypatch, package, location):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UsageError, match=r'pip install "\.\[dataset\]"'):
        write_dataset(location, tmp_path / "a.parquet", as_json=False)


@pytest.fixture
def in_s3(results):
    """The environment for an S3 that has the results under ocr/, many more under ocr/many/, and one under ocr-old/."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    s3 = aws_client("s3", url)
    objects = {f"ocr/{path.relative_to(results)}": path.read_bytes() for path in results.rglob("document.*")}
    for folder in ("ocr-old/b.png", *(f"ocr/many/{number:02} +%.png" for number in range(25))):
        objects[f"{folder}/document.json"] = objects["ocr/b.png/document.json"]
    s3.create_bucket(Bucket=BUCKET)
    for key, content in objects.items():
        s3.put_object(Bucket=BUCKET, Key=key, Body=content)
    yield aws_environment(url)
    s3.delete_objects(Bucket=BUCKET, Delete={"Objects": [{"Key": key} for key in objects]})
    s3.delete_bucket(Bucket=BUCKET)
    server.stop()


def test_dataset_and_report_read_an_s3_prefix(in_s3, tmp_path):
    def run(*arguments):
        return pagefleet(*arguments, cwd=tmp_path, env=in_s3)

    assert run("dataset", f"s3://{BUCKET}/ocr", "--out", "a.parquet").returncode == 0
    rows = query(tmp_path / "a.parquet", "result, text")
    assert (len(rows), rows[0]) == (28, (f"s3://{BUCKET}/ocr/a/é.pdf", ODD))
    assert rows[-1][0] == f"s3://{BUCKET}/ocr/many/24 +%.png"
    assert run("report", f"s3://{BUCKET}/ocr/").stdout.startswith("28 files")
    assert f"s3://{BUCKET}/ocr/b.png" in (tmp_path / "report/report.json").read_text()
    assert "NoSuchBucket" in run("dataset", "s3://no-such-bucket", "--out", "a.jsonl").stderr


@pytest.mark.parametrize("command", ["export", "redo", "explain"])
def test_a_command_that_needs_a_folder_says_what_to_use(tmp_path, command):
    done = pagefleet(command, "s3://bucket/ocr", cwd=tmp_path)
    assert (done.returncode, "s3://bucket/ocr is in S3" in done.stderr) == (2, True)
    assert "pagefleet batch export" in done.stderr
