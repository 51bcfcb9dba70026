"""The real handler, in the RunPod SDK's loop, boots the real vLLM with surya's flags on the tiny checkpoint."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from devstack.harness.commands import eventually
from devstack.harness.real_vllm.server import BLOCK_TEXT, BOOT_SECONDS, ENVIRONMENT, PATH, process_in
from devstack.harness.worker import one_worker
from devstack.samples.files import CHECKOUT, encode, text_page
from devstack.samples.replies import HEADING, PAGE_REPLY, PARAGRAPHS
from handler.image.checks import check_vllm
from pagefleet.config import parse_config
from pagefleet.config.worker import WorkerConfig
from pagefleet.errors import UsageError
from pagefleet.schemas.worker import BOOT_LIMIT_VARIABLE, CACHE_VARIABLE, WORKER_CONFIG_VARIABLE
from tests.served.conftest import attempts, codes
from tests.support.vllm_contract import CTX

LINE = "The appeal is upheld and the order set aside"
PAGE = encode(text_page(LINE, LINE, LINE))
TEXT = "\n\n".join((HEADING, *PARAGRAPHS))
VLLM_PYTHON = str(ENVIRONMENT / "bin/python")
ENV = {"PATH": PATH, BOOT_LIMIT_VARIABLE: str(BOOT_SECONDS)}


def surya(weights, **model):
    return {"models": {"surya": {"engine": "surya", "weights": str(weights), "verify": "off", **model}}}


def ended(fleet, job):
    status = fleet.endpoint.jobs.status
    return eventually(lambda: (now := status(job))["status"] in ("COMPLETED", "FAILED") and now, BOOT_SECONDS)


def read(fleet, page=PAGE, **options):
    job = ended(fleet, fleet.submit(page, **options))
    assert job["status"] == "COMPLETED", job
    return fleet.results[job["output"]["page"]]


def log_of(folder, page):
    return (folder / f"{page.diagnostics['worker_id']}.log").read_text()


class TestOneEndpoint:
    """These share a worker, until the last one kills it."""

    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("endpoint")

    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, checkpoint, folder):
        with one_worker(surya(checkpoint, ctx=CTX), folder, ENV | {CACHE_VARIABLE: str(folder / "volume")}) as fleet:
            yield fleet

    def test_a_page_is_read_whole_with_its_accents_and_confidences(self, fleet, folder):
        page = read(fleet)
        assert (page.status, page.text, page.diagnostics["tokens"]) == ("ok", TEXT, len(PAGE_REPLY) + 1)
        assert (page.diagnostics["context_tokens"], "accents_repaired" in page.diagnostics) == (CTX, False)
        assert all(0.95 < block.confidence < 1 for block in page.blocks)
        (engine,) = re.findall("Initializing a V1 LLM engine.*", log_of(folder, page))
        assert "SpeculativeConfig(method='mtp'" in engine
        assert "enable_prefix_caching=False" in engine

    def test_max_tokens_truncates_a_reply_and_continuations_complete_it(self, fleet):
        cut = read(fleet, max_tokens=150, max_continuations=0)
        assert (cut.status, cut.diagnostics["limited_by"], cut.diagnostics["tokens"]) == ("truncated", "cap", 150)
        assert TEXT.startswith(cut.text)
        whole, pieces = read(fleet), read(fleet, max_tokens=61, max_continuations=10)
        assert (pieces.status, pieces.text, attempts(pieces, "kind")[:2]) == ("ok", TEXT, ["page", "continuation"])
        confidences = [[block.confidence for block in page.blocks] for page in (whole, pieces)]
        assert confidences[0] == pytest.approx(confidences[1], abs=0.001)

    def test_a_page_that_fills_the_context_is_read_block_by_block(self, fleet):
        page = read(fleet, encode(text_page(LINE, LINE, LINE, size=(1260, 1316))))
        assert (page.status, page.text) == ("ok", f"{BLOCK_TEXT}\n\n{BLOCK_TEXT}")
        assert attempts(page, "kind")[-3:] == ["layout", "block", "block"]
        assert (attempts(page, "finish_reason")[0], set(attempts(page, "error"))) == ("length", {None})

    def test_a_very_thin_page_is_accepted(self, fleet):
        page = read(fleet, encode(text_page(LINE, size=(9000, 40))))
        assert (attempts(page, "finish_reason")[0], "server_error" in codes(page)) == ("stop", False)

    def test_many_pages_at_once_get_their_own_whole_replies(self, fleet):
        pages = [encode(text_page(LINE, LINE, LINE, size=(800 + 28 * number, 600))) for number in range(12)]
        for job in [fleet.submit(page) for page in pages]:
            page = fleet.results[ended(fleet, job)["output"]["page"]]
            assert (page.text, attempts(page, "finish_reason")) == (TEXT, ["stop"])

    def test_a_killed_engine_fails_its_job_and_the_next_worker_reads_the_page(self, fleet, folder):
        first = read(fleet)
        api = psutil.Process(process_in(log_of(folder, first), "APIServer"))
        processes = [api, *api.children(recursive=True)]
        job = fleet.submit(PAGE, max_tokens=5, max_continuations=99)
        eventually(lambda: fleet.endpoint.jobs.status(job)["status"] == "IN_PROGRESS")
        os.kill(process_in(log_of(folder, first), "EngineCore"), signal.SIGKILL)
        error = ended(fleet, job)["error"]
        print(error)
        assert error.startswith("server_died: vLLM's engine died.")
        assert ("EngineDeadError" in error, "Restart" in error) == (True, False)
        eventually(lambda: not any(one.is_running() and one.status() != "zombie" for one in processes))

        second = read(fleet)
        assert (second.status, second.text) == ("ok", TEXT)
        assert process_in(log_of(folder, second), "APIServer") != api.pid
        assert re.search(r"Restored [1-9]\d* compiled files", log_of(folder, second))
        print("Boots took", [page.diagnostics["worker_boot_seconds"] for page in (first, second)], "s")


def test_under_the_wrong_tokenizer_the_prompt_is_damaged_too(checkpoint, tmp_path):
    """The checkpoint asks for the class that transformers 5.18 and later choose by themselves."""
    weights = shutil.copytree(checkpoint, tmp_path / "weights")
    settings = json.loads((weights / "tokenizer_config.json").read_text()) | {"tokenizer_class": "Qwen3_5Tokenizer"}
    (weights / "tokenizer_config.json").write_text(json.dumps(settings))
    with one_worker(surya(weights), tmp_path, ENV) as fleet:
        page = read(fleet, max_tokens=60, max_continuations=0)
    assert not PAGE_REPLY.startswith(page.diagnostics["raw_replies"][0] or "empty")
    assert ("damaged_prompt" in codes(page), page.diagnostics["context_tokens"]) == (True, 18_432)
    with pytest.raises(UsageError, match="counts 5 tokens and not 3"):
        check_vllm(parse_config(surya(weights)).model_named("surya"), weights, VLLM_PYTHON)
    assert "It also garbles the prompt" in log_of(tmp_path, page)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"ctx": 40_000}, "Lower the model's `ctx`. Its first error: User-specified max_model_len (40000) is greater"),
        ({"vllm_flags": ["--faster"]}, "error: unrecognized arguments: --faster"),
        ({"vllm_flags": ["--stream-interval=0"]}, "stream_interval: Input should be greater than or equal to 1"),
    ],
)
def test_a_boot_that_fails_names_the_cause(checkpoint, tmp_path, model, cause):
    config = WorkerConfig.of(parse_config(surya(checkpoint, **model)), "surya")
    env = ENV | {"HOME": str(tmp_path), WORKER_CONFIG_VARIABLE: config.model_dump_json()}
    done = subprocess.run([sys.executable, "-m", "handler"], cwd=CHECKOUT, env=env, capture_output=True, text=True)
    last_line = done.stderr.splitlines()[-1]
    print(last_line)
    assert (done.returncode, "The worker cannot start" in last_line, cause in last_line) == (1, True, True)
    assert not re.search("ulimit|pydantic", last_line)


def test_the_image_build_check_accepts_our_flags_and_refuses_an_unknown_one(checkpoint):
    check_vllm(parse_config(surya(checkpoint)).model_named("surya"), checkpoint, VLLM_PYTHON)
    with pytest.raises(UsageError, match="unrecognized arguments: --faster"):
        check_vllm(
            parse_config(surya(checkpoint, vllm_flags=["--faster"])).model_named("surya"), checkpoint, VLLM_PYTHON
        )
