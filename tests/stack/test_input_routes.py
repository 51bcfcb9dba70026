"""Documents go through the whole pipeline by each input route: request body, presigned upload, S3 source and inbox."""

import hashlib
import json
import shutil

import httpx
import pytest

from devstack.aws.credentials import aws_client
from devstack.harness.commands import eventually, pagefleet, result_in
from devstack.samples.files import CORPUS, SCANS, bad_files, encode, encrypted, pdf, text_page
from lambdas.stores.api_keys import ApiKeys

BLANK = encode(text_page())


def upload(api, content, name, **options):
    job = api.post("/v1/jobs", json={"filename": name, "options": {"reuse": False, **options}}).json()
    assert job["status"] == "awaiting_upload"
    httpx.post(job["upload"]["url"], data=job["upload"]["fields"], files={"file": content}).raise_for_status()
    return job


def from_source(api, bucket, content, name):
    bucket.put(f"scans/{name}", content)
    return api.post("/v1/jobs", json={"source": f"s3://{bucket.name}/scans/{name}", "options": {"reuse": False}}).json()


def without_run_details(document):
    pages = [{**page, "diagnostics": None} for page in document["pages"]]
    # In a deployment each worker has its own model revision, which is recorded in its pages' diagnostics.
    settings = {**document["settings"], "model_revision": None}
    summary = {**document["summary"], "seconds": None}
    return {**document, "pages": pages, "job_id": None, "summary": summary, "settings": settings}


def test_the_cloud_and_this_machine_give_the_same_files(stack, tmp_path):
    remote = pagefleet(
        "ocr", SCANS, "--api", stack.api_url, "--out", "cloud", cwd=tmp_path, env={"PAGEFLEET_API_KEY": stack.api_key}
    )
    assert remote.returncode == 0
    assert remote.stderr.splitlines()[0] == f"Reading at {stack.api_url} with paddle"
    assert pagefleet("ocr", SCANS, "--out", "here", cwd=tmp_path).returncode == 0
    for scan in SCANS.iterdir():
        cloud, here = tmp_path / "cloud" / scan.name, tmp_path / "here" / scan.name
        for name in ("document.txt", "document.md"):
            assert (cloud / name).read_text() == (here / name).read_text() != ""
        assert without_run_details(result_in(cloud)) == without_run_details(result_in(here))
        assert all(page["diagnostics"]["worker_id"].startswith("worker-") for page in result_in(cloud)["pages"])


@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus of real scans")
def test_a_real_scan_reads_the_same_by_every_input_route(stack, api, bucket, tmp_path):
    scan = CORPUS / "accuracy/multi_eurotext.tif"
    content = scan.read_bytes()
    bucket.put("inbox/real.tif", content)
    jobs = [api.send_file(content), upload(api, content, "a.tif"), from_source(api, bucket, content, "a.tif")]
    texts = [
        api.get(f"/v1/jobs/{api.finished(job)['id']}/result?format=txt", follow_redirects=True).text for job in jobs
    ]
    assert bucket.result("real.tif")["status"] == "complete"
    shutil.copy(scan, tmp_path)
    pagefleet("ocr", scan.name, cwd=tmp_path)
    local = (tmp_path / "results" / scan.name / "document.txt").read_text()
    assert "über den faulen Hund" in local
    assert [*texts, bucket.get("results/real.tif/document.txt")] == [local] * 4


def test_special_characters_in_inbox_keys_are_preserved(bucket):
    names = ["Corte d'appello/sentenza n° 1 + allegato è.png", "a+b.png", "a b.png", "a%20b.png", "q?x=1#y&z.png"]
    contents = {name: encode(text_page(size=(100 + index, 100))) for index, name in enumerate(names)}
    for name, content in contents.items():
        bucket.put(f"inbox/{name}", content)
    for name, content in contents.items():
        result = bucket.result(name)
        assert (result["name"], result["sha256"]) == (name, hashlib.sha256(content).hexdigest())
        assert all(bucket.get(f"results/{name}/{file}") is not None for file in result["files"])


def test_a_duplicate_url_encoded_s3_event_starts_no_second_job(stack, api, bucket):
    bucket.put("inbox/twice è.png", BLANK)
    first = bucket.result("twice è.png")
    (queue,) = (
        name
        for name, one in stack.template.of_type("AWS::SQS::Queue").items()
        if "split" in name and "RedrivePolicy" in one
    )
    sqs, url = aws_client("sqs", stack.aws_url), stack.template.queue_url(queue)
    event = {"detail": {"bucket": {"name": bucket.name}, "object": {"key": "inbox/twice+%C3%A8.png", "etag": "x"}}}
    sqs.send_message(QueueUrl=url, MessageBody=json.dumps(event))
    counts = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
    eventually(
        lambda: set(sqs.get_queue_attributes(QueueUrl=url, AttributeNames=counts)["Attributes"].values()) == {"0"}
    )
    assert [job["id"] for job in api.get("/v1/jobs?limit=100").json()["jobs"] if job["name"] == "twice è.png"] == [
        first["job_id"]
    ]


def test_a_new_upload_replaces_every_file_of_the_old_result(api, bucket):
    bucket.put("inbox/again.png", BLANK)
    old = api.finished({"id": bucket.result("again.png")["job_id"]})
    assert "document.txt" in old["files"]
    bucket.put("inbox/again.png", b"no longer an image")
    eventually(lambda: bucket.result("again.png")["status"] == "failed")
    assert bucket.get("results/again.png/document.txt") is None
    assert (api.job(old)["files"], api.get(f"/v1/jobs/{old['id']}/result").status_code) == (None, 410)


def test_a_key_too_long_for_results_fails_with_its_code_and_junk_files_are_ignored(api, bucket):
    name = "/".join(["x" * 200] * 5)
    for key in ("folder/", "folder/.DS_Store", name):
        bucket.put(f"inbox/{key}", BLANK)
    (job,) = eventually(lambda: [job for job in api.get("/v1/jobs").json()["jobs"] if job["name"] == name])
    assert api.document(job)["error"]["code"] == "key_too_long"
    assert not [job for job in api.get("/v1/jobs").json()["jobs"] if job["name"].startswith("folder/")]


def test_an_inbox_prefix_gives_its_jobs_their_options_and_owner(stack, api, api_as, bucket, server):
    bucket.put("inbox/team/a.png", encode(text_page("Some print")))
    job_id = bucket.result("team/a.png")["job_id"]
    assert [seen.body["max_tokens"] for seen in server.seen] == [777]
    assert api.get(f"/v1/jobs/{job_id}").status_code == 404
    assert api_as(ApiKeys(stack.table).create("team")).get(f"/v1/jobs/{job_id}").status_code == 200


def test_bad_files_end_as_failed_documents_by_every_input_route(stack, api, bucket, tmp_path):
    jobs = {}
    (tmp_path / "in").mkdir()
    (tmp_path / "in/good.png").write_bytes(BLANK)
    for name, (content, _, _) in bad_files().items():
        bucket.put(f"inbox/bad/{name}", content)
        jobs[name] = [api.send_file(content, name), from_source(api, bucket, content, name)]
        (tmp_path / "in" / name).write_bytes(content)
    assert pagefleet("ocr", "in", cwd=tmp_path, env=stack.environment()).returncode == 1
    assert result_in(tmp_path / "results/good.png")["status"] == "complete"
    for name, (_, code, advice) in bad_files().items():
        views = [api.finished(job) for job in jobs[name]]
        documents = [*map(api.document, views), bucket.result(f"bad/{name}"), result_in(tmp_path / "results" / name)]
        for outcome in (*views, *documents):
            assert (outcome["status"], outcome["error"]["code"]) == ("failed", code)
            assert advice in outcome["error"]["message"]
    assert not [log for log in stack.logs.glob("*.log") if "Traceback" in log.read_text()]


def test_a_file_past_the_size_limit_fails_as_too_large(stack, bucket, tmp_path):
    large = BLANK + bytes(3_000_000)
    bucket.put("inbox/large.png", large)
    (tmp_path / "large.png").write_bytes(large)
    assert pagefleet("ocr", "large.png", cwd=tmp_path, env=stack.environment()).returncode == 1
    assert result_in(tmp_path / "results/large.png")["error"]["code"] == "too_large"
    assert bucket.result("large.png")["error"]["code"] == "too_large"


def test_options_are_honoured_and_the_password_is_dropped(stack, api):
    content = encrypted(pdf(text_page(), text_page(), text_page()), user="open sesame")
    job = upload(api, content, "locked.pdf", password="open sesame", pages="1,3", formats=["txt"])
    document, view = api.document(job), api.finished(job)
    assert (document["page_count"], [page["page"] for page in document["pages"]]) == (3, [1, 3])
    assert sorted(view["files"]) == ["document.json", "document.txt"]
    assert view["pages"] == {"total": 2, "done": 2, "by_status": {"blank": 2}}
    kept = [document, view, stack.table.get({"pk": f"job#{job['id']}", "sk": "job"})]
    assert "sesame" not in repr(kept) + "".join(log.read_text() for log in stack.logs.glob("*.log"))
