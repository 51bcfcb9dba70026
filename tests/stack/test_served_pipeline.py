"""The pipeline with surya, and what it does when RunPod or a worker fails."""

import asyncio

import httpx
import pytest

from devstack.harness.commands import eventually, pagefleet, result_in
from devstack.loopback import end_child
from devstack.samples.files import encode, pdf, text_page
from devstack.simulation.vllm import Refuse, Say, div
from lambdas.stores.pages import Pages
from pagefleet.cli.doctor import KNOWN_TEXT
from pagefleet.schemas.worker import PUT_HEADERS
from tests.stack.conftest import SERVED_CONTEXT

PAGE = encode(text_page("Some print"))


@pytest.fixture
def endpoint(stack):
    return stack.runpod.endpoint_of("surya")


@pytest.fixture
def intercept(endpoint, monkeypatch):
    """Keeps RunPod jobs from the workers. Returns a function that waits for the next job and gives it to the test."""
    take = endpoint.jobs.take
    held = []
    submit = endpoint.jobs.submit

    def submit_and_take(job_input, policy):
        with endpoint.jobs._changed:
            job = submit(job_input, policy)
            held.extend(take("the-test", 1, 0))
        return job

    monkeypatch.setattr(endpoint.jobs, "submit", submit_and_take)
    return lambda: eventually(lambda: held and held.pop(0))


def sweep_now(stack, job):
    """Makes the job's first page overdue, and runs the sweep."""
    eventually(lambda: (page := Pages(stack.table).get(job["id"], 1)) and page.runpod_job)
    stack.table.update({"pk": f"job#{job['id']}", "sk": "page#00000001"}, "SET #due_at = :past", past=1)
    stack.schedules[0].fire()


def sweep_until(stack, check):
    """Runs the sweep until `check` holds, instead of waiting minutes for its schedule to find a delayed page."""
    return eventually(lambda: stack.schedules[0].fire() or check())


def put_result(task, **fields):
    result = {"page": task["page"], "status": "ok", "text": "Read by the test", "model": "surya", **fields}
    stored = {"job_id": task["job_id"], "result": result}
    httpx.put(task["result_url"], json=stored, headers=PUT_HEADERS).raise_for_status()


def test_max_tokens_reaches_the_server_and_the_diagnostics_come_back(api, server):
    server.script = lambda seen: div("<p>La città è già qui.</p>")
    document = api.document(api.send_file(PAGE, model="surya", max_tokens=1234))
    assert [seen.body["max_tokens"] for seen in server.seen] == [1234]
    (page,) = document["pages"]
    assert (page["status"], page["text"], document["settings"]["max_tokens"]) == ("ok", "La città è già qui.", 1234)
    assert (page["diagnostics"]["cap"], page["diagnostics"]["context_tokens"]) == (1234, SERVED_CONTEXT)
    assert document["summary"]["tokens"] == server.seen[0].sent
    assert {"worker_id", "worker_image", "runpod_job"} <= set(page["diagnostics"])


def test_models_publishes_the_context_length_that_a_worker_reported(api, server):
    api.finished(api.send_file(PAGE, model="surya", context_tokens=5000))
    expected = {"paddle": None, "surya": SERVED_CONTEXT}
    assert eventually(
        lambda: {one["id"]: one["max_model_len"] for one in api.get("/v1/models").json()["data"]} == expected
    )


def test_a_cut_off_page_is_flagged_all_the_way_to_the_command_line(stack, server, tmp_path):
    (tmp_path / "a.png").write_bytes(PAGE)
    flags = ["--model", "surya", "--max-tokens", "60", "--max-continuations", "0"]
    done = pagefleet("ocr", "a.png", *flags, cwd=tmp_path, env=stack.environment())
    assert done.returncode == 3
    assert "page 1 truncated (cut_off)" in done.stderr
    assert result_in(tmp_path / "results/a.png")["pages"][0]["text"] == "Read by"


def test_a_diagnostic_that_no_schema_names_reaches_the_document(api, intercept):
    job = api.send_file(PAGE, model="surya")
    put_result(intercept()["input"], diagnostics={"never_heard_of": {"deep": [0.25, "è"]}}, newer_field=1)
    (page,) = api.document(job)["pages"]
    assert (page["diagnostics"], page["newer_field"]) == ({"never_heard_of": {"deep": [0.25, "è"]}}, 1)


def test_pages_in_flight_stay_within_the_fleets_capacity_and_each_is_read_once(stack, api, server, endpoint):
    async def hold(_request):
        await asyncio.wait_for(released.wait(), 300)

    released, before = asyncio.Event(), len(server.paths)
    server.routes["/v1/chat/completions"] = hold
    try:
        job = api.send_file(pdf(*[text_page("Some print", size=(300, 200))] * 25), model="surya")
        eventually(lambda: server.paths[before:].count("/v1/chat/completions") == 10)
        eventually(lambda: endpoint.jobs.counts()["IN_QUEUE"] == 6)
        stack.schedules[0].fire()
        assert len(list(Pages(stack.table).in_flight("surya"))) == 16
    finally:
        server.call_soon(released.set)
        server.routes.clear()
    assert [page["page"] for page in api.document(job)["pages"]] == list(range(1, 26))
    assert len(server.seen) == 25


def test_the_page_of_a_killed_worker_goes_to_another(api, server, endpoint):
    server.script = lambda seen: Say(
        div("<p>Read at last</p>"), breaks_after=5 if len(server.seen) == 1 else None, how="stall"
    )
    job = api.send_file(PAGE, model="surya")
    eventually(lambda: server.seen)
    (worker,) = endpoint.workers.values()
    end_child(worker.process)
    (page,) = api.document(job)["pages"]
    assert page["text"] == "Read at last"
    assert page["diagnostics"]["worker_id"] != worker.id


def test_a_dead_engine_retires_its_worker_and_the_page_is_retried_in_isolation(stack, api, server, endpoint):
    server.script = lambda seen: (
        Refuse(500, "EngineCore encountered an issue.") if len(server.seen) == 1 else div("Fine")
    )
    failed = endpoint.jobs.counts()["FAILED"]
    job = api.send_file(PAGE, model="surya")
    eventually(lambda: endpoint.jobs.counts()["FAILED"] > failed and not endpoint.workers)
    sweep_now(stack, job)
    assert sweep_until(stack, lambda: api.job(job)["status"] == "complete")
    assert Pages(stack.table).get(job["id"], 1).needs_isolation


def test_a_page_whose_jobs_keep_ending_without_a_result_fails_as_worker_failed(stack, api, endpoint, intercept):
    job = api.send_file(PAGE, model="surya")
    for attempt, report in enumerate([{"error": "a traceback with https://signed"}, {}, {"error": "again"}], 1):
        sweep_until(stack, lambda n=attempt: (page := Pages(stack.table).get(job["id"], 1)) and page.submission == n)
        held = intercept()
        if attempt > 1:
            httpx.put(held["input"]["turn_url"], headers=PUT_HEADERS).raise_for_status()
        endpoint.jobs.report("the-test", held["id"], report)
        sweep_now(stack, job)
    document = api.document(job)
    assert (document["status"], document["error"]["code"]) == ("failed", "worker_failed")


def test_a_result_cannot_be_changed_once_it_is_written(api, intercept):
    job, task = api.send_file(PAGE, model="surya"), intercept()["input"]
    put_result(task)
    assert httpx.put(task["result_url"], json={}, headers=PUT_HEADERS).status_code == 412
    assert httpx.put(task["result_url"], json={}).status_code == 403
    assert api.finished(job)["status"] == "complete"


def test_a_result_for_another_page_is_not_accepted(stack, api, intercept):
    job = api.send_file(PAGE, model="surya")
    put_result(intercept()["input"], page=2, text="Not mine")
    sweep_until(stack, lambda: Pages(stack.table).get(job["id"], 1).submission == 2)
    put_result(intercept()["input"])
    assert [page["text"] for page in api.document(job)["pages"]] == ["Read by the test"]


def test_while_runpod_refuses_a_job_says_why_and_then_resumes(stack, api, server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stack.runpod, "key", "another key")
        job = api.send_file(PAGE, model="surya")
        eventually(lambda: "Check the RunPod key" in (api.job(job)["waiting"] or {}).get("message", ""))
    assert sweep_until(stack, lambda: api.job(job)["status"] == "complete")


def test_a_page_fails_as_fleet_unavailable_only_after_max_wait(stack, api, endpoint, intercept):
    job = api.send_file(PAGE, model="surya")
    endpoint.jobs.cancel(intercept()["id"])
    stack.table.update({"pk": f"job#{job['id']}", "sk": "page#00000001"}, "SET #first_submitted_at = :past", past=1)
    sweep_now(stack, job)
    assert api.document(job)["error"]["code"] == "fleet_unavailable"


@pytest.mark.parametrize("deleted", [False, True])
def test_an_older_upload_is_stopped_and_leaves_the_newer_result(bucket, intercept, deleted):
    name, tasks = f"team/race-{deleted}.png", []
    for width in (100, 200):
        bucket.put(f"inbox/{name}", encode(text_page(size=(width, 100))))
        tasks.append(intercept()["input"])
    put_result(tasks[1], text="Newer")
    bucket.result(name)
    if deleted:
        bucket.s3.delete_object(Bucket=bucket.name, Key=f"inbox/{name}")
    put_result(tasks[0], text="Older")
    assert '"cancelled"' in eventually(lambda: bucket.get(f"jobs/{tasks[0]['job_id']}/document.json"))
    assert bucket.get(f"results/{name}/document.txt") == "Newer\n"


def test_the_doctor_passes_a_healthy_deployment(stack, tmp_path):
    done = pagefleet("doctor", cwd=tmp_path, env=stack.environment())
    assert (done.returncode, checks(done, "ok")) == (0, "key upload queue boot download context accents result")


def checks(done, verdict):
    return " ".join(line.split()[1] for line in done.stdout.splitlines() if line.startswith(verdict))


@pytest.mark.parametrize(
    ("change", "failed", "advice"),
    [
        ({"PAGEFLEET_API_KEY": "wrong"}, "key", "missing or wrong"),
        ({}, "accents result", "transformers<5.18"),
    ],
)
def test_the_doctor_names_the_check_that_failed(stack, server, tmp_path, change, failed, advice):
    server.script = lambda seen: div(f"<p>{KNOWN_TEXT.replace('è', chr(0xFFFD))}</p>")
    done = pagefleet("doctor", "--model", "surya", cwd=tmp_path, env=stack.environment() | change)
    assert (done.returncode, checks(done, "FAIL")) == (1, failed)
    assert advice in done.stdout
    assert change or f"{SERVED_CONTEXT} tokens are served and published" in done.stdout


def test_status_shows_the_load_that_the_server_reported(stack, api, server, tmp_path):
    def shown():
        api.finished(api.send_file(PAGE, model="surya"))
        return "cache 42%, 0 running, 3 queued" in pagefleet("status", cwd=tmp_path, env=stack.environment()).stdout

    assert eventually(shown)
