"""A batch from the command line, through moto and a real worker."""

import csv

import httpx

from devstack.harness.commands import pagefleet
from devstack.samples.files import encode, pdf, text_page


def test_a_prefix_is_estimated_read_reported_and_not_read_twice(stack, api, bucket, tmp_path):
    def run(*arguments):
        environment = {"PAGEFLEET_API": stack.api_url, "PAGEFLEET_API_KEY": stack.api_key}
        return pagefleet(*arguments, cwd=tmp_path, env=environment)

    bucket.put("scans/court/2024/año 1.pdf", pdf(text_page("The appeal is upheld"), text_page("Costs are reserved")))
    bucket.put("scans/court/b.png", encode(text_page("The claim is dismissed")))
    bucket.put("scans/court/notes.pdf", b"not a scan")
    start = ["batch", "start", f"s3://{bucket.name}/scans/court/", "--out", f"s3://{bucket.name}/texts"]
    estimate = run(*start, "--dry-run").stdout
    assert "Pages to read: 3, give or take 0" in estimate
    assert "notes.pdf: unsupported_format" in estimate

    first = run(*start, "--budget", 5, "--wait")
    assert (first.returncode, "failed: 1 of 3 files (2 complete)" in first.stderr) == (1, True), first.stderr
    assert "Costs are reserved" in bucket.get("texts/2024/año 1.pdf/document.txt")
    link = api.get(f"/v1/batches/{first.stdout.strip()}").json()["report"]["report.json"]
    assert httpx.get(link).json()["totals"]["files"] == {"complete": 2, "needs_review": 0, "failed": 1, "skipped": 0}
    assert "3 unchanged; 0 pages" in run(*start, "--wait").stderr

    sample = run(*start, "--sample", 3, "--force").stdout
    assert "Pages: 3\n" in sample
    assert "pages a second for each worker, after a boot of" in sample

    assert run("report", "--prefix", "2024/").returncode == 0
    rows = list(csv.reader((tmp_path / "report/files.csv").read_text("utf-8-sig").splitlines()))
    assert [row[:2] for row in rows[1:]] == [["2024/año 1.pdf", "complete"]]

    assert run("jobs", "erase", "--name", "b.png").stdout == "Erased. Jobs: 2; report rows: 1; uploads: 0\n"
    assert "b.png" not in bucket.get("texts/_report/files.csv")
    assert run("batch", "delete", first.stdout.strip()).stdout == "Erased. Jobs: 4; report rows: 2; uploads: 0\n"
    assert httpx.get(link).status_code in (403, 404)
