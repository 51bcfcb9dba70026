"""The steps of Dockerfile.worker, against a fake Hugging Face hub and a fake vLLM environment."""

import hashlib
import json
import os
import re
import shutil
import sys
from contextlib import closing

import pytest
from werkzeug.wrappers import Response

from devstack.loopback import LoopbackServer
from devstack.samples.files import CHECKOUT
from handler.settings import read_settings
from pagefleet.config.engines import ENGINES
from tests.support.dockerfile import DOCKERFILE, Build

pytestmark = pytest.mark.slow

COMMIT = "5" * 40
FILES = {"tokenizer.json": b"{}", "model.safetensors": b"weights", "config.json": b'{"mtp_num_hidden_layers": 1}'}
CONFIG = """
ctx = 32768
models.court = { engine = "surya", ctx = 9000, weights = "maker/model", revision = "v1" }
models.absent = { engine = "surya", weights = "maker/model", revision = "v9" }
models.small = { engine = "paddle" }
models.chandra = { engine = "chandra", weights = "maker/model", revision = "v1" }
models.olmocr = { engine = "olmocr", weights = "maker/model", revision = "v1" }
models.granite = { engine = "granite", weights = "maker/model", revision = "v1" }
models.lighton = { engine = "lighton", weights = "maker/model", revision = "v1" }
models.newer = { engine = "surya", weights = "maker/surya-ocr-2.5", revision = "v1" }
models.doctr = { engine = "doctr" }
"""
VLLM_ENVIRONMENT = {
    "vllm/platforms/cpu.py": "CpuPlatform = object",
    "vllm/entrypoints/cli/serve.py": """
import os
from argparse import ArgumentParser as FlexibleArgumentParser
def make_arg_parser(parser):
    parser.parse_args = parser.parse_args if os.environ.get("KNOWS_NO_FLAGS") else list
    return parser
validate_parsed_serve_args = print
""",
    "transformers.py": """
import os
__version__ = "0"
class AutoTokenizer:
    from_pretrained = classmethod(lambda cls, folder: cls())
    def encode(self, text, add_special_tokens):
        return text.encode() if os.environ.get("BYTE_LEVEL") else text
""",
}


def hub(request):
    path = request.path.replace("surya-ocr-2.5", "model")
    if re.fullmatch(f"/api/models/maker/model/revision/(v1|{COMMIT})", path):
        return Response(
            json.dumps({"id": "maker/model", "sha": COMMIT, "siblings": [{"rfilename": name} for name in FILES]})
        )
    if path.startswith(f"/api/models/maker/model/tree/{COMMIT}"):
        entries = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in FILES.items()
        ]
        return Response(json.dumps(entries))
    if content := FILES.get(path.removeprefix(f"/maker/model/resolve/{COMMIT}/")):
        return Response(content, headers={"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(content).hexdigest()})
    return Response(status=404)


@pytest.fixture
def context(tmp_path):
    """What .dockerignore lets into a build."""
    for name in re.findall("^!(.*)", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE):
        (tmp_path / "context" / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy)(CHECKOUT / name, tmp_path / "context" / name)
    (tmp_path / "context/infra/pagefleet.toml").write_text(CONFIG)
    return tmp_path / "context"


@pytest.fixture
def build(tmp_path, context):
    """The base image's `python3` has the fake vLLM environment, and a fake uv that prints its arguments."""
    for name, content in VLLM_ENVIRONMENT.items():
        (tmp_path / "vllm" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "vllm" / name).write_text(content)
    (tmp_path / "vllm/uv.py").write_text("import sys; print('uv', *sys.argv[1:])")
    python = tmp_path / "python3"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}/vllm" exec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)

    with closing(LoopbackServer(hub)) as server:

        def build(model, until=None, **env):
            env |= {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}", "HOME": str(tmp_path), "MODEL": model}
            env.setdefault("VLLM_VERSION", re.findall("^ARG VLLM_VERSION=(.*)", DOCKERFILE, re.MULTILINE)[0])
            env |= {"HF_ENDPOINT": server.url, "HF_HUB_DISABLE_TELEMETRY": "1"}
            return Build(context, tmp_path / "stages", env, until)

        yield build


def baked_settings(tmp_path):
    (path,) = re.findall(r"PAGEFLEET_BAKED=/opt/pagefleet/(\S+)", DOCKERFILE)
    return read_settings({"PAGEFLEET_BAKED": str(tmp_path / "stages/image" / path)})


def test_the_argument_picks_the_model_and_bakes_its_weights_and_ctx(build, tmp_path):
    done = build("court")
    assert done.returncode == 0, done.stderr
    settings = baked_settings(tmp_path)
    assert (settings.config.model.ctx, settings.baked.revision) == (9000, COMMIT)
    baked = {path.name: path.read_bytes() for path in settings.baked.weights_folder.iterdir()}
    assert baked == FILES | {"commit.txt": COMMIT.encode()}


def test_an_embedded_engine_needs_no_download(build, tmp_path):
    assert build("small").returncode == 0
    assert baked_settings(tmp_path).baked.weights_folder is None


@pytest.mark.parametrize(
    ("model", "env", "cause"),
    [
        ("cort", {}, "did you mean 'court'"),
        ("absent", {}, "maker/model at v9 cannot be downloaded"),
        ("lighton", {}, "needs vLLM 0.30.0, not 0.20.1. Add --build-arg VLLM_VERSION=0.30.0"),
        ("court", {"BYTE_LEVEL": "1"}, "counts 5 tokens and not 3"),
        ("court", {"KNOWS_NO_FLAGS": "1"}, "unrecognized arguments"),
    ],
)
def test_a_failed_build_names_its_cause(build, model, env, cause):
    done = build(model, **env)
    assert done.returncode != 0
    assert cause in done.stderr.splitlines()[-1]


def test_the_image_runs_the_versions_that_the_tests_ran():
    worker, tested = ((CHECKOUT / f"requirements/{name}.txt").read_text().splitlines() for name in ("worker", "test"))
    assert {line.split()[0] for line in worker} <= {line.split()[0] for line in tested}
    assert re.findall(r"torch==\S+", ENGINES["surya"].image_packages) == re.findall(
        r"torch==\S+", (CHECKOUT / "Makefile").read_text()
    )
    assert f"onnxruntime=={ENGINES['paddle'].image_packages.partition('==')[2]}" in {line.split()[0] for line in worker}


@pytest.mark.parametrize(
    ("model", "vllm"), [("chandra", "0.17.0"), ("olmocr", "0.11.2"), ("granite", "0.20.1"), ("lighton", "0.30.0")]
)
def test_every_served_engine_builds(build, model, vllm):
    done = build(model, VLLM_VERSION=vllm)
    assert done.returncode == 0, done.stderr


def test_weights_without_an_mtp_head_build_only_without_speculative_decoding(build, monkeypatch):
    monkeypatch.setitem(FILES, "config.json", b'{"text_config": {"mtp_num_hidden_layers": 0}}')
    assert "maker/model has no MTP head" in build("court").stderr
    assert "ctx 32768" in build("newer", VLLM_VERSION="0.25.1").stdout


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        ("court", ["cpu torch=="]),
        ("small", ["uninstall onnxruntime ", "onnxruntime-gpu"]),
        ("doctr", ["cu130"]),
        ("granite", []),
    ],
)
def test_an_image_gets_only_its_own_engines_packages(build, tmp_path, model, steps):
    ran = build(model, until="steps/packages.py").stdout.splitlines()
    assert [part in line for part, line in zip(steps, ran, strict=True)] == [True] * len(steps)
    assert all((tmp_path / "stages/image" / name).exists() for name in re.findall(r"requirements/\S+", " ".join(ran)))


def test_only_other_weights_repeat_the_download_and_only_another_engine_the_install(build, context):
    def inputs_of_the_large_steps():
        inputs = build("court", until="steps/weights.py").inputs
        return [next(inputs[step] for step in inputs if f"steps/{name}.py" in step) for name in ("packages", "weights")]

    packages, weights = inputs_of_the_large_steps()
    for name in (
        "pagefleet/config/engines.py",
        "pagefleet/config/__init__.py",
        "handler/job.py",
        "handler/image/bake.py",
    ):
        (context / name).write_text((context / name).read_text() + "# Changed.\n")
    (context / "infra/pagefleet.toml").write_text(CONFIG.replace("9000", "9001"))
    assert inputs_of_the_large_steps() == [packages, weights]
    (context / "infra/pagefleet.toml").write_text(CONFIG.replace('"v1"', f'"{COMMIT}"'))
    assert [now == then for now, then in zip(inputs_of_the_large_steps(), (packages, weights), strict=True)] == [
        True,
        False,
    ]
