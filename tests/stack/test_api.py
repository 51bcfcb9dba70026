"""The HTTP API: error responses, job listing and API keys."""

import httpx
import pytest

from devstack.harness.commands import pagefleet
from devstack.samples.files import SCANS, encode, text_page
from lambdas.stores.api_keys import ApiKeys

BLANK = encode(text_page())


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    return response.status_code, response.json()["code"]


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer wrong"}, {"authorization": "Basic abc"}])
def test_every_route_needs_a_key(stack, headers):
    for method, path in [
        ("POST", "jobs"),
        ("GET", "jobs"),
        ("GET", "jobs/1"),
        ("GET", "jobs/1/result"),
        ("POST", "jobs/1/cancel"),
        ("DELETE", "jobs/1"),
        ("GET", "models"),
        ("GET", "fleets"),
        ("POST", "fleets/paddle/resume"),
        ("GET", "openapi.json"),
        ("GET", "other"),
    ]:
        response = httpx.request(method, f"{stack.api_url}/v1/{path}", headers=headers, timeout=60)
        assert problem(response) == (401, "unauthorized")


def test_the_command_line_reports_a_wrong_key(stack, tmp_path):
    done = pagefleet("ocr", SCANS, cwd=tmp_path, env=stack.environment() | {"PAGEFLEET_API_KEY": "wrong"})
    assert (done.returncode, "API key is missing or wrong" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("request_parts", "status", "code", "detail"),
    [
        ({"json": {}}, 400, "invalid_request", "either"),
        ({"json": []}, 400, "invalid_request", "dictionary"),
        ({"json": {"filename": "a", "source": "s3://b/c"}}, 400, "invalid_request", "either"),
        ({"json": {"filename": "a", "option": {}}}, 400, "invalid_request", "did you mean 'options'"),
        ({"json": {"filename": "a", "options": {"max_token": 5}}}, 400, "invalid_request", "'max_tokens'"),
        ({"json": {"filename": "a", "options": {"pages": "0"}}}, 400, "invalid_request", "count from 1"),
        ({"json": {"filename": "a", "options": {"model": "suria"}}}, 400, "unknown_model", "'surya'"),
        ({"json": {"filename": "a"}, "params": {"pages": "1"}}, 400, "invalid_request", "not in the query"),
        ({"content": b'{"filename": "\\ud800"}'}, 400, "invalid_request", "not JSON"),
        ({"content": BLANK, "params": {"filename": "a", "colour": "1"}}, 400, "invalid_request", "unknown key"),
        ({"content": BLANK, "params": {"filename": "a", "max_tokens": "x"}}, 400, "invalid_request", "integer"),
        ({}, 400, "invalid_request", "no body"),
        ({"content": BLANK, "headers": {"content-type": "text/plain"}}, 415, "unsupported_body", "octet-stream"),
        ({"files": {"file": BLANK}}, 415, "unsupported_body", "--data-binary"),
        ({"json": {"source": "http://127.0.0.1:1/a.pdf"}}, 400, "invalid_request", "s3://"),
        ({"json": {"source": "s3://another-bucket/a.pdf"}}, 403, "source_not_allowed", "allowed_sources"),
        ({"json": {"source": "s3://pagefleet-documents/jobs/1/document.txt"}}, 403, "source_not_allowed", "may not"),
        ({"json": {"source": "s3://pagefleet-documents/inbox/team/a.png"}}, 403, "source_not_allowed", "may not"),
        ({"json": {"source": "s3://pagefleet-documents/absent.pdf"}}, 404, "source_not_found", "does not exist"),
    ],
)
def test_an_invalid_request_is_refused_with_its_cause(api, request_parts, status, code, detail):
    response = api.post("/v1/jobs", **request_parts)
    assert problem(response) == (status, code)
    assert detail in response.json()["detail"]


def test_an_idempotency_key_makes_one_job(api):
    def send(content):
        return api.post("/v1/jobs?filename=a.png", content=content, headers={"idempotency-key": "once"})

    assert send(BLANK).json()["id"] == send(BLANK).json()["id"]
    assert problem(send(BLANK + b"x")) == (409, "idempotency_conflict")


def test_a_key_lists_its_own_jobs_newest_first_in_pages(stack, api, api_as):
    mine = api_as(ApiKeys(stack.table).create("lister"))
    ids = [mine.post("/v1/jobs", json={"filename": f"{number}.pdf"}).json()["id"] for number in range(4)]
    first = mine.get("/v1/jobs?limit=2&cursor=").json()
    second = mine.get("/v1/jobs", params={"limit": 2, "cursor": first["next_cursor"]}).json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids[::-1]
    assert second["next_cursor"] is None
    assert problem(api.get(f"/v1/jobs/{ids[0]}")) == problem(api.get("/v1/jobs/none")) == (404, "not_found")
    assert problem(mine.get(f"/v1/jobs/{ids[0]}/result")) == (409, "not_finished")


def test_a_result_redirects_to_s3_which_refuses_a_forwarded_bearer_key(api):
    job = api.finished(api.send_file(BLANK, formats="md"))
    redirect = api.get(f"/v1/jobs/{job['id']}/result?format=md")
    assert redirect.status_code == 302
    assert httpx.get(redirect.headers["location"]).text == "<!-- page 1 -->\n"
    assert api.get(redirect.headers["location"]).status_code == 400
    assert problem(api.get(f"/v1/jobs/{job['id']}/result?format=txt")) == (404, "no_such_format")
