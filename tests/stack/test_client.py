"""`pagefleet.Client` and `pagefleet jobs`, through moto and a real worker."""

import json

import pytest

from devstack.harness.commands import eventually, pagefleet, result_in
from devstack.samples.files import encode, pdf, text_page
from devstack.simulation.vllm import Say, div
from lambdas.stores.api_keys import ApiKeys
from pagefleet import ApiError, Client, read


def test_a_job_from_submit_to_delete_gives_the_same_result_as_a_local_read(stack, bucket, tmp_path):
    (scan := tmp_path / "año.pdf").write_bytes(pdf(text_page("The appeal is upheld"), text_page()))
    bucket.put("scans/client.png", encode(text_page()))
    with Client(stack.api_url, ApiKeys(stack.table).create("client")) as client:
        job = client.submit(scan, formats=("txt",), idempotency_key="año 1")
        assert client.submit(scan, formats=("txt",), idempotency_key="año 1").id == job.id
        from_s3 = client.submit(f"s3://{bucket.name}/scans/client.png")
        assert [client.wait(one, timeout=180).status for one in (job, from_s3.id)] == ["complete"] * 2
        remote, local = client.result(job), read(scan)
        assert (type(remote), remote.name, remote.sha256) == (type(local), local.name, local.sha256)
        assert [page.blocks for page in remote.pages] == [page.blocks for page in local.pages] != [[], []]
        assert client.wait(client.redo(job, pages="1"), timeout=180).revision == 2
        assert [path.name for path in client.download(job, tmp_path / "out")] == ["document.txt", "document.json"]
        assert result_in(tmp_path / "out")["revision"] == 2
        client.delete(from_s3)
        assert [one.id for one in client.jobs()] == [job.id]
        with pytest.raises(ApiError) as refusal:
            client.result(from_s3)
        assert refusal.value.code == "not_found"


def test_the_jobs_commands(stack, server, tmp_path):
    def run(*arguments, status=0):
        done = pagefleet("jobs", *arguments, cwd=tmp_path, env=environment)
        assert done.returncode == status, done.stderr
        return [json.loads(line) if "--json" in arguments else line for line in done.stdout.splitlines()]

    environment = stack.environment() | {"PAGEFLEET_API_KEY": ApiKeys(stack.table).create("commands")}
    server.script = lambda _: Say(div("<p>Read</p>"), breaks_after=5, how="stall")
    (tmp_path / "\x1b[2J.png").write_bytes(encode(text_page("Some print")))
    (job,) = run("submit", "\x1b[2J.png", "s3://elsewhere/a.pdf", "--model", "surya", status=1)
    eventually(lambda: server.running)
    assert run("wait", job, "--timeout", 1, "--json", status=1)[0]["status"] == "running"
    run("cancel", job)
    assert run("wait", job, "--json", status=1)[0]["flags"] == {"not_read cancelled": "1"}
    server.script = lambda _: div("<p>Read</p>")
    run("redo", job)
    assert run("wait", job)[0].split()[3:] == ["complete", "1/1", r"\x1b[2J.png"]
    assert run("list", "--json")[0]["id"] == job
    assert f"results/{job}/document.txt" in run("download", job)
    assert (tmp_path / f"results/{job}/document.txt").read_text() == "Read\n"
    run("delete", job)
    run("show", job, status=1)
