"""`make demo` and `make dev`, as processes."""

import socket
import subprocess
import sys

import httpx
import psutil
import pytest

from devstack.harness.commands import eventually
from devstack.loopback import refuse_other_addresses
from devstack.runpod.jobs import JobQueue
from devstack.samples.files import CHECKOUT


def test_the_demo_prints_what_a_worker_read():
    done = subprocess.run([sys.executable, "-m", "devstack.demo"], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for expected in ("La società ricorrente", "Scanning begins in the spring", "Wills\t45", "(blank)", "worker-"):
        assert expected in done.stdout


@pytest.mark.parametrize("method", ["terminate", "kill"])
def test_the_stack_prints_its_addresses_and_its_children_end_with_it(tmp_path, method):
    command = [sys.executable, "-m", "devstack", "--env-file", tmp_path / "env"]
    with subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True) as stack:
        try:
            lines = eventually(lambda: (tmp_path / "env").exists() and (tmp_path / "env").read_text())
            env = dict(line.split("=", 1) for line in lines.splitlines())
            assert {"PAGEFLEET_BUCKET", "AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ACCESS_KEY_ID"} <= set(env)
            headers = {"authorization": f"Bearer {env['PAGEFLEET_API_KEY']}"}
            models = httpx.get(f"{env['PAGEFLEET_API']}/v1/models", headers=headers, timeout=60).json()
            assert [model["id"] for model in models["data"]] == ["paddle"]
            children = psutil.Process(stack.pid).children(recursive=True)
        finally:
            getattr(stack, method)()
        assert stack.stdout.read() == lines
    assert children
    assert eventually(lambda: not [one for one in children if one.is_running() and one.status() != "zombie"], 30)
    assert method == "kill" or stack.returncode == 0


def test_the_guard_refuses_any_address_but_loopback():
    # The hook is called as a function, so nothing is sent anywhere.
    with socket.socket() as unused:
        refuse_other_addresses("socket.connect", (unused, ("127.0.0.1", 80)))
        with pytest.raises(PermissionError):
            refuse_other_addresses("socket.connect", (unused, ("192.0.2.1", 80)))
    with pytest.raises(PermissionError):
        refuse_other_addresses("socket.getaddrinfo", ("example.invalid", 443))


def test_runpod_jobs_time_out_expire_and_survive_one_lost_worker():
    now = [0.0]
    jobs = JobQueue(300_000, lambda: now[0])
    lost = jobs.submit({}, {})["id"]
    for worker in ("first", "second"):
        assert [job["id"] for job in jobs.take(worker, 5, 0)] == [lost]
        jobs.lose_worker(worker)
    assert (jobs.status(lost)["status"], jobs.status(lost)["retries"]) == ("FAILED", 1)

    slow = jobs.submit({}, {"executionTimeout": 5000})["id"]
    jobs.take("third", 1, 0)
    waiting = jobs.submit({}, {"ttl": 10_000})["id"]
    now[0] = 11
    jobs.enforce_time_limits()
    assert (jobs.status(slow)["error"], jobs.jobs_to_stop("third", 0)) == ("executionTimeout exceeded", [slow])
    assert jobs.status(waiting) is None
