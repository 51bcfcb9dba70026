"""`pagefleet serve`, with a scripted `vllm`."""

import json
import os
import re
import shlex
import signal
import socket

import psutil
import pytest

from devstack.harness.commands import eventually, free_port, pagefleet, result_in, running
from devstack.harness.worker import path_with_vllm
from devstack.samples.files import encode, text_page
from pagefleet.config import load_config
from pagefleet.serving.command import serve_arguments
from tests.support.dockerfile import DOCKERFILE

KEY = "sk-Never5hown"


def start_in(folder):
    return json.loads((folder / "starts").read_text())


def test_the_printed_command_reads_through_a_vllm_with_the_workers_flags_and_the_key(tmp_path):
    elsewhere = f'server = "http://127.0.0.1:{free_port()}", api_key_env = "OTHER_KEY"'
    config = f'models.court = {{ engine = "surya", ctx = 9000, verify = "off", {elsewhere} }}'
    (tmp_path / "my config.toml").write_text(config)
    (tmp_path / "FILE").write_bytes(encode(text_page("La città è qui")))
    env, port = {"PATH": path_with_vllm(tmp_path, "old"), "VLLM_API_KEY": KEY, "OTHER_KEY": "x"}, free_port()
    with running("serve", "--config", "my config.toml", "--port", port, cwd=tmp_path, env=env) as server:
        assert server.stdout.readline() == f"http://127.0.0.1:{port}/v1\n"
        log = "".join(iter_until(server.stderr, "The server is ready"))
        command = shlex.split(log.rpartition("run: pagefleet ")[2])
        assert "needs an API key (HTTP 401)" in pagefleet(*command, cwd=tmp_path).stderr
        pagefleet(*command, cwd=tmp_path, env={"PAGEFLEET_SERVER_API_KEY": KEY})
        server.terminate()
        assert server.wait(60) == 0
    assert result_in(tmp_path / "results/FILE")["pages"][0]["text"] == "La città è qui"
    model = load_config(tmp_path / "my config.toml").model_named("court")
    assert start_in(tmp_path)["arguments"] == ["serve", *serve_arguments(model, port)]
    assert "OTHER_KEY" not in start_in(tmp_path)["environment"]
    assert ("This is vLLM 0.1.0." in log, KEY in log) == (True, False)
    assert not psutil.pid_exists(start_in(tmp_path)["pid"])


def iter_until(lines, text):
    for line in lines:
        yield line
        if text in line:
            return


@pytest.mark.parametrize(
    ("behaviour", "status", "cause"),
    [
        ("crash", 1, "vLLM exited with status 1. Its first error: torch.OutOfMemoryError: CUDA out of memory"),
        ("damage", 2, "vLLM's tokenizer damages accents. In vLLM's environment, run: pip install vllm=="),
    ],
)
def test_a_start_that_fails_names_the_cause_and_leaves_nothing_running(tmp_path, behaviour, status, cause):
    done = pagefleet("serve", "--port", 0, cwd=tmp_path, env={"PATH": path_with_vllm(tmp_path, behaviour)})
    assert (done.returncode, done.stdout) == (status, "")
    assert done.stderr.splitlines()[-1].startswith(f"pagefleet: {cause}")
    assert not psutil.pid_exists(start_in(tmp_path)["pid"])


def test_a_crash_ends_the_command(tmp_path):
    with running("serve", "granite", "--port", 0, cwd=tmp_path, env={"PATH": path_with_vllm(tmp_path)}) as server:
        assert server.stdout.readline()
        os.kill(start_in(tmp_path)["pid"], signal.SIGKILL)
        log = server.communicate(timeout=60)[1]
    assert server.returncode == 1
    assert "pagefleet: vLLM exited with status -9" in log


def test_ctrl_c_while_it_starts_ends_vllm_too(tmp_path):
    env = {"PATH": path_with_vllm(tmp_path, "hang")}
    with running("serve", "granite", "--port", 0, cwd=tmp_path, env=env) as server:
        assert list(iter_until(server.stderr, "Loading weights"))
        server.send_signal(signal.SIGINT)
        log = server.communicate(timeout=60)[1]
    assert (server.returncode, log) == (130, "")
    eventually(lambda: not psutil.pid_exists(start_in(tmp_path)["pid"]))


@pytest.mark.parametrize(("model", "version"), [("granite", "0.20.1"), ("lighton", "0.30.0")])
def test_without_vllm_it_says_to_install_what_the_models_image_has(tmp_path, model, version):
    done = pagefleet("serve", model, "--port", 0, cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert done.returncode == 2
    (limit,) = re.findall("'transformers.*(<.*?)'", DOCKERFILE)
    assert f"~/vllm-{version}/bin/pip install vllm=={version} 'transformers>=5,{limit}' && export PATH=" in done.stderr


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("paddle", "paddle needs no server"),
        ("granit", "did you mean 'granite'"),
        ("granite", "cannot be used (Address already in use)"),
    ],
)
def test_what_cannot_work_is_refused_before_vllm_starts(tmp_path, model, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        env = {"PATH": path_with_vllm(tmp_path)}
        done = pagefleet("serve", "--port", taken.getsockname()[1], model, cwd=tmp_path, env=env)
    assert (done.returncode, cause in done.stderr, (tmp_path / "starts").exists()) == (2, True, False)
