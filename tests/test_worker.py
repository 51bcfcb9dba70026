"""The worker's life, as a process with the real SDK and a scripted `vllm`."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from devstack.harness.commands import eventually
from devstack.harness.worker import one_worker, path_with_vllm
from devstack.samples.files import CHECKOUT, encode, text_page
from devstack.simulation.vllm import FakeVllm, Say, div, write_vocabulary
from handler.settings import Baked, read_settings
from pagefleet.config import parse_config
from pagefleet.config.worker import WorkerConfig
from pagefleet.errors import UsageError

PAGE = encode(text_page("Some print"))


def surya(general=None, **model):
    return {**(general or {}), "models": {"surya": {"engine": "surya", "verify": "off", **model}}}


def worker_config(**model):
    return WorkerConfig.of(parse_config(surya(**model)), "surya")


def starts(folder):
    return [json.loads(line) for line in (folder / "starts").read_text().splitlines()]


def logs(folder):
    return "".join(log.read_text() for log in folder.glob("worker-*.log"))


def ended(fleet, job):
    return eventually(lambda: (now := fleet.endpoint.jobs.status(job))["status"] in ("COMPLETED", "FAILED") and now)


def test_vllm_gets_the_models_ctx_and_the_baked_weights_and_ends_with_the_worker(tmp_path):
    baked = Baked(config=worker_config(ctx=5000), weights_folder=write_vocabulary(tmp_path / "weights"), revision="abc")
    (tmp_path / "baked.json").write_text(baked.model_dump_json())
    env = {"PATH": path_with_vllm(tmp_path, "damage"), "PAGEFLEET_BAKED": str(tmp_path / "baked.json")}
    env |= {"PAGEFLEET_CACHE": str(tmp_path / "volume")}
    with one_worker(surya({"ctx": 32768}, ctx=9000), tmp_path, env) as fleet:
        assert ended(fleet, fleet.submit(PAGE))["output"] == {"page": 1, "status": "suspect"}
        assert "invalid_task" in ended(fleet, fleet.endpoint.jobs.submit({"page": 0}, {})["id"])["error"]
        (worker,) = fleet.endpoint.workers.values()
        worker.process.send_signal(signal.SIGTERM)
        assert worker.process.wait(60) == 0
    page, (start,) = fleet.results[1], starts(tmp_path)
    assert (page.text, page.diagnostics["context_tokens"], page.diagnostics["model_revision"]) == (
        "La città è qui",
        9000,
        "abc",
    )
    assert start["arguments"][:2] == ["serve", str(tmp_path / "weights")]
    assert {"--max-model-len=9000", "--host=127.0.0.1"} <= set(start["arguments"])
    assert "RUNPOD_AI_API_KEY" not in start["environment"]
    assert {"MALLOC_MMAP_MAX_", "VLLM_CACHE_ROOT", "TRITON_CACHE_DIR"} <= set(start["environment"])
    for line in (
        "ctx is 9000, which wins over the general 32768",
        "ctx, 9000, wins over the image's 5000",
        "damages accents",
    ):
        assert line in logs(tmp_path)


def test_when_vllm_exits_the_page_is_handed_back_and_the_worker_retires(tmp_path):
    with one_worker(surya(), tmp_path, {"PATH": path_with_vllm(tmp_path, "die-once")}) as fleet:
        assert ended(fleet, fleet.submit(PAGE))["error"].startswith("server_died: vLLM exited with status 9")
        assert fleet.results == {}
        eventually(lambda: not fleet.endpoint.workers)
        assert ended(fleet, fleet.submit(PAGE))["status"] == "COMPLETED"

        (idle,) = fleet.endpoint.workers.values()
        os.kill(starts(tmp_path)[1]["pid"], signal.SIGKILL)
        assert idle.process.wait(60) == 1
    assert logs(tmp_path).count("The worker retires") == 2


def test_a_dead_engine_is_reported_with_its_error_and_no_advice_to_restart_it(tmp_path):
    with one_worker(surya(), tmp_path, {"PATH": path_with_vllm(tmp_path, "kill-engine")}) as fleet:
        error = ended(fleet, fleet.submit(PAGE))["error"]
    assert error == (
        "server_died: vLLM's engine died. Its first error: torch.AcceleratorError: CUDA error: an illegal memory access"
    )


def test_an_expired_url_is_the_fleets_trouble_and_is_not_shown(tmp_path):
    with one_worker({}, tmp_path) as fleet:
        job = fleet.submit(PAGE)
        fleet.pages.clear()
        assert ended(fleet, job)["error"] == "fleet_trouble: a transfer to or from S3 failed (HTTP 403)"
    assert "secret" not in logs(tmp_path)


def boot_alone(tmp_path, path, limit=300):
    """With no RunPod to talk to, which a boot that fails never needs."""
    env = {
        "PATH": path,
        "HOME": str(tmp_path),
        "PAGEFLEET_WORKER": worker_config().model_dump_json(),
        "RUNPOD_INIT_TIMEOUT": str(limit),
    }
    return subprocess.Popen([sys.executable, "-m", "handler"], cwd=CHECKOUT, env=env, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("behaviour", "limit", "cause"),
    [
        ("crash", 300, "vLLM exited with status 1. Its first error: torch.OutOfMemoryError: CUDA out of memory"),
        ("hang", 12, "vLLM was not ready before RunPod's limit of 12 s. Its last line: INFO Loading weights"),
        (None, 300, "vllm cannot be started"),
    ],
)
def test_a_boot_that_fails_names_the_cause_and_leaves_nothing_running(tmp_path, behaviour, limit, cause):
    with boot_alone(tmp_path, path_with_vllm(tmp_path, behaviour) if behaviour else str(tmp_path), limit) as worker:
        log = worker.communicate(timeout=200)[1]
    assert worker.returncode == 1
    assert f"The worker cannot start: {cause}" in log
    assert "Traceback" not in log
    assert behaviour is None or not psutil.pid_exists(starts(tmp_path)[0]["pid"])


def test_a_signal_in_mid_boot_ends_vllm_too(tmp_path):
    with boot_alone(tmp_path, path_with_vllm(tmp_path, "hang")) as worker:
        eventually(lambda: (tmp_path / "starts").exists() and starts(tmp_path))
        worker.terminate()
        worker.communicate(timeout=200)
    assert not psutil.pid_exists(starts(tmp_path)[0]["pid"])


def test_the_baked_settings_serve_alone_and_other_weights_need_a_rebuild(tmp_path):
    (tmp_path / "baked.json").write_text(Baked(config=worker_config(ctx=5000)).model_dump_json())
    image = {"PAGEFLEET_BAKED": str(tmp_path / "baked.json")}
    assert read_settings(image).config.model.ctx == 5000
    with pytest.raises(UsageError, match="Build the image again"):
        read_settings(image | {"PAGEFLEET_WORKER": worker_config(revision="v2").model_dump_json()})


def test_the_scoring_target_reads_through_the_handler(tmp_path):
    path = path_with_vllm(tmp_path)
    (tmp_path / "nvidia-smi").touch(0o755)
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/a.png").write_bytes(PAGE)
    (tmp_path / "pages/a.txt").write_text("La cit-\ntà e qui\n")
    command = [sys.executable, "-m", "benchmarks.score_surya", tmp_path / "pages", "--weights", tmp_path]
    printed = subprocess.check_output(command, cwd=CHECKOUT, env=os.environ | {"PATH": path}, text=True)
    assert "1 pages: mean character error 7.14%" in printed


def test_a_page_under_suspicion_is_read_in_isolation(tmp_path):
    beside = []

    def script(seen):
        beside.append((seen.size[0], server.running, len(fleet.isolated_pages)))
        return Say(div("<p>Some print</p>"), pause=0.02)

    with FakeVllm(script) as server, one_worker(surya(server=server.url), tmp_path) as fleet:
        narrow = encode(text_page("Some print", size=(560, 560)))
        jobs = [fleet.submit(narrow if number == 3 else PAGE, isolated=number == 3) for number in range(7)]
        assert {ended(fleet, job)["status"] for job in jobs} == {"COMPLETED"}
    place = [width for width, _, _ in beside].index(560)
    assert (beside[place][1:], fleet.isolated_pages) == ((0, 1), [4])
    assert all(running == 0 for _, running, _ in beside[place + 1 : place + 2])
    assert server.most_running > 1
