"""`pagefleet report` on local results and on jobs: its order, and the risks that it shows."""

import csv
import json
import random
import re
import shutil
from html import unescape
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from devstack.samples.files import CHECKOUT
from pagefleet import Reason
from pagefleet.cli.report import FileFilter, report_on_folder, report_on_jobs
from pagefleet.exports.report.records import FileRecord, flags_of, risks_of
from pagefleet.exports.risk import as_percent, rounded
from pagefleet.schemas.jobs import JobView
from tests.support.results import block, page_of, result_of

EVERY_FILE = FileFilter("", None, None)


def store(folder, name, *statuses_and_risks, **changes):
    pages = [
        page_of(block("Text"), number=number, status=status, risk=risk)
        for number, (status, risk) in enumerate(statuses_and_risks, 1)
    ]
    (folder / name).mkdir()
    document = result_of(*pages, name=name).model_copy(update=changes)
    (folder / name / "document.json").write_text(document.model_dump_json())


def written(out):
    tables = [[*csv.reader((out / name).read_text("utf-8-sig").splitlines())] for name in ("files.csv", "flagged.csv")]
    return json.loads((out / "report.json").read_text()), *tables, (out / "report.html").read_text()


def report_on(folder):
    report_on_folder(str(folder), EVERY_FILE, folder / "report")
    return written(folder / "report")


def test_every_format_lists_pages_by_risk_then_status_file_and_page(tmp_path):
    store(tmp_path, "a", ("suspect", 0.004), ("truncated", 0.02), ("suspect", 0.3), ("suspect", 0.3), ("ok", 0.9))
    store(tmp_path, "b", ("suspect", 0.3), ("truncated", 0.3), ("failed", 1))
    store(tmp_path, "c", ("suspect", 0.8512))
    report, _, flagged, html = report_on(tmp_path)
    expected = [("b", 3, 1), ("c", 1, 0.85), ("b", 2, 0.3), ("a", 3, 0.3), ("a", 4, 0.3), ("b", 1, 0.3)]
    expected += [("a", 2, 0.02), ("a", 1, 0.004)]
    assert [(page["name"], page["page"], page["risk"]) for page in report["flagged_pages"]] == expected
    assert flagged[0] == ["file", "page", "status", "reasons", "result", "risk"]
    assert [(row[0], int(row[1]), float(row[-1])) for row in flagged[1:]] == expected
    assert re.findall(r"<tr><td><a [^>]+>(\w)</a></td><td>(\d)</td><td>([\d.]+)%", html) == [
        (name, str(page), f"{100 * risk:g}") for name, page, risk in expected
    ]


def test_a_page_without_a_risk_gets_a_guess_from_its_status(tmp_path):
    store(tmp_path, "new", ("suspect", 0.01), ("suspect", 0.2), ("suspect", 0.7))
    store(tmp_path, "old", ("suspect", None), ("truncated", None), ("failed", None))
    assert [(page["name"], page["risk"]) for page in report_on(tmp_path)[0]["flagged_pages"]] == [
        ("old", 1),
        ("new", 0.7),
        ("old", 0.5),
        ("new", 0.2),
        ("old", 0.1),
        ("new", 0.01),
    ]


def test_a_result_of_version_1_is_reported(tmp_path):
    shutil.copy(CHECKOUT / "tests/compatibility/v1/document.json", tmp_path)
    pages = report_on(tmp_path)[0]["flagged_pages"]
    assert (pages[-1]["status"], pages[-1]["risk"]) == ("suspect", 0.1)


def test_a_file_has_its_worst_pages_risk_and_1_if_it_failed(tmp_path):
    error = Reason(code="corrupt_file", message="<b>Broken")
    store(tmp_path, "=1+1<i>", ("suspect", 0.01), ("suspect", 0.2))
    store(tmp_path, "complete", ("ok", 0))
    store(tmp_path, "failed", ("failed", 0), status="failed", error=error)
    store(tmp_path, "unopened", status="failed", error=error)
    report, files, flagged, html = report_on(tmp_path)
    assert [file["risk"] for file in report["files"]] == [0.2, None, 1, 1]
    assert [*report["files"][0]] == ["name", "outcome", "reason", "pages", "job_id", "result", "metadata", "risk"]
    assert [row[7] for row in files] == ["risk", "0.2", "", "1.0", "1.0"]
    assert [(row[0], row[-1]) for row in flagged[1:]] == [("failed", "1.0"), ("'=1+1<i>", "0.2"), ("'=1+1<i>", "0.01")]
    assert "<td>unopened</td><td>100%</td>" in html
    assert not re.search("<[bi]>", html)


def test_the_page_links_to_the_best_file_that_a_result_has_and_to_the_app(tmp_path):
    for name, file in (("a #1?", "document.html"), ("b", "document.pdf"), ("c", "document.json")):
        store(tmp_path, name, ("ok", 0), ("suspect", 0.1))
        (tmp_path / name / file).touch()
    links = re.findall(r'href="([^"]+)"', report_on(tmp_path)[3])
    assert links[::2] == ["../a%20%231%3F/document.html#page-2", "../b/document.pdf#page=2", "../c/document.json"]
    query = parse_qs(unescape(links[1]).removeprefix("http://127.0.0.1:8642/#"))
    assert query == {"document": [(tmp_path / "a #1?").as_uri()], "page": ["2"]}


@pytest.mark.parametrize(("count", "is_cut"), [(100, False), (101, True)])
def test_the_page_says_when_it_lists_only_the_worst(tmp_path, count, is_cut):
    store(tmp_path, "a", *[("suspect", 0.1)] * count, ("ok", 0))
    for number in range(count):
        store(tmp_path, f"unopened {number}")
    html = report_on(tmp_path)[3]
    assert html.count(">Review</a>") == 100
    assert ("only the worst 100 of the 101 flagged pages" in html) == is_cut
    assert ("only the first 100 of the 101 files that failed" in html) == is_cut
    assert ("These are only" in html) == is_cut


def test_jobs_are_tied_by_name_and_a_server_may_send_no_risks(tmp_path):
    def job(name, **more):
        known = {"id": name, "name": name, "status": "needs_review", "created_at": "2026-01-01T00:00:00Z"}
        counts = {"total": 2, "done": 2, "by_status": {"suspect": 2}}
        return JobView(**known, settings=result_of().settings, pages=counts, flags={"suspect why": "1-2"}, **more)

    newest_first = [job("z", risks={"0.6": "2", "0.1": "1"}), job("old")]
    report_on_jobs(SimpleNamespace(jobs=lambda: newest_first), EVERY_FILE, tmp_path)
    pages = written(tmp_path)[0]["flagged_pages"]
    assert [(page["name"], page["page"]) for page in pages] == [("z", 2), ("old", 1), ("old", 2), ("z", 1)]


@pytest.mark.parametrize(
    ("risk", "shown"),
    [(-0.0, "0%"), (1e-300, "0.1%"), (0.0044, "0.4%"), (0.0567, "5.7%"), (0.567, "57%"), (0.999, "100%")],
)
def test_a_risk_is_rounded_but_never_to_nothing(risk, shown):
    assert as_percent(risk) == shown


def test_rounding_keeps_the_order_and_leaves_few_values():
    values = [rounded(step / 20_000) for step in range(20_001)]
    assert (values == sorted(values), len(set(values))) == (True, 191)


def test_the_risks_of_the_longest_file_are_small_and_all_come_back():
    chance = random.Random(1)
    pages = [page_of(number=number, status="suspect", risk=chance.random() ** 3) for number in range(1, 10_001)]
    record = FileRecord(name="a", outcome="needs_review", flags=flags_of(pages), risks=risks_of(pages))
    assert len(json.dumps(record.risks)) < 52_000
    assert [page.risk for page in record.flagged_pages()] == [rounded(page.risk) for page in pages]


def test_a_still_longer_file_keeps_its_highest_risks():
    pages = [page_of(number=number, status="suspect", risk=0.9 if number > 5 else 0.2) for number in range(1, 10_006)]
    assert risks_of(pages) == {"0.9": "6-10005"}
