"""What crosses the boundary of a sandbox: no credentials go in, and only validated data comes out."""

import errno
import json
import subprocess
import sys

import numpy as np
import pytest

from devstack.samples.files import CHECKOUT, pdf, text_page
from pagefleet import Reason
from pagefleet.config import Limits
from pagefleet.documents import sandboxed as sandboxed
from pagefleet.errors import DocumentError, PageError, UsageError
from pagefleet.ocr.pool import ProcessPool
from pagefleet.sandbox.protocol import CallError
from tests.support import pool_calls
from tests.support.pool_calls import Sample

pytestmark = pytest.mark.anyio
SECRETS = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "RUNPOD_API_KEY"]
SECRETS += ["RUNPOD_AI_API_KEY", "RUNPOD_WEBHOOK_GET_JOB", "PAGEFLEET_API_KEY", "HF_TOKEN", "NVIDIA_API_KEY"]
SECRETS += ["DOCTR_HUB_TOKEN", "DATABASE_URL"]
FOR_ENGINES = ["CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "DOCTR_CACHE_DIR", "HF_HOME", "HF_HUB_OFFLINE"]
FOR_ENGINES += ["ORT_DISABLE_TELEMETRY", "DO_NOT_TRACK", "no_proxy", "NO_PROXY"]
REASON = Reason(code="smudged", message="è", places=[(1, 2, 3, 4)], added_later=[1.5])


@pytest.fixture(scope="module")
async def pool():
    async with ProcessPool(1) as pool:
        yield pool


@pytest.fixture
def variables(monkeypatch):
    for name in SECRETS + FOR_ENGINES:
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "64")


@pytest.fixture
def document(tmp_path, variables):
    (tmp_path / "file").write_bytes(pdf(text_page()))
    sandboxed._opener.end()
    with sandboxed.open_sandboxed(tmp_path / "file", Limits()) as document:
        yield document


async def test_a_pool_process_gets_what_engines_need_and_no_secret(variables):
    async with ProcessPool(1) as pool:
        found = await pool.run(pool_calls.environment, seconds=60)
    assert set(found) & {*SECRETS, *FOR_ENGINES} == set(FOR_ENGINES)
    assert found["OMP_NUM_THREADS"] == "1"


def test_the_process_that_opens_files_gets_neither(document):
    assert set(document.export("It", pool_calls.environment)) & {*SECRETS, *FOR_ENGINES, "HOME"} == set()


@pytest.mark.parametrize(
    "array", [np.arange(6, dtype=np.int32).reshape(2, 3).T, np.zeros((0, 4), np.float32), np.array([True, False])]
)
async def test_a_reply_keeps_its_types_and_values(pool, array):
    sample = await pool.run(pool_calls.as_sample, Sample(REASON, (np.int64(1), 2), array), seconds=60)
    assert (type(sample), sample.reason, sample.box) == (Sample, REASON, (1, 2))
    np.testing.assert_array_equal(sample.array, array, strict=True)


@pytest.mark.parametrize("size", [0, 3 * 2**20 + 1])
async def test_bytes_come_back_unchanged(pool, size):
    assert await pool.run(pool_calls.as_bytes, b"\xff" * size, seconds=60) == b"\xff" * size


@pytest.mark.parametrize("kind", [DocumentError, PageError, UsageError])
async def test_an_error_keeps_its_class_and_code_and_the_process_lives_on(pool, kind):
    pid = await pool.run(pool_calls.pid_after, 0, seconds=60)
    with pytest.raises(kind, match=r"^No file named \?$") as raised:
        await pool.run(pool_calls.fail, kind("corrupt_file", "No file named \udcff"), seconds=60)
    assert (raised.value.code, await pool.run(pool_calls.pid_after, 0, seconds=60)) == ("corrupt_file", pid)


async def test_an_unexpected_exception_brings_its_traceback(pool):
    with pytest.raises(CallError, match=r"(?s)in fail.*KeyError: 'lost'"):
        await pool.run(pool_calls.fail, KeyError("lost"), seconds=60)


async def test_a_function_without_a_return_annotation_is_refused(pool):
    with pytest.raises(TypeError, match="return annotation"):
        await pool.run(pool_calls.pickle_that_creates, None, seconds=60)


def with_array(*array):
    return json.dumps([None, {"reason": REASON.model_dump(), "box": [1, 2], "array": {"$array": array}}]).encode()


@pytest.mark.parametrize(
    "reply",
    [
        b'[null, {"box": "text"}]',
        b'[{"kind": "SystemExit", "message": ""}, null]',
        b"[" * 100_000,
        with_array("|O", [1], "AAAAAAAAAAA="),
        with_array("<i4", [2**70], "AAAAAA=="),
    ],
    ids=["wrong type", "unknown error", "too deep", "array of objects", "wrong shape"],
)
async def test_an_invalid_reply_counts_as_a_crash(pool, reply):
    with pytest.raises(PageError) as raised:
        await pool.run(pool_calls.reply_with, reply, seconds=60)
    assert raised.value.code == "page_crashed"


async def test_a_reply_is_never_unpickled(pool, tmp_path):
    with pytest.raises(PageError, match="crashed"):
        await pool.run(pool_calls.reply_with, pool_calls.pickle_that_creates(tmp_path / "made"), seconds=60)
    assert not (tmp_path / "made").exists()


async def test_the_deadline_covers_a_reply_that_never_ends(pool):
    await pool.run(pool_calls.pid_after, 0, seconds=60)
    with pytest.raises(PageError) as raised:
        await pool.run(pool_calls.stall_inside_a_huge_frame, seconds=1)
    assert raised.value.code == "page_timeout"


def test_a_disk_error_in_the_sandbox_is_not_blamed_on_the_file(document):
    with pytest.raises(OSError, match="No space") as raised:
        document.export("It", pool_calls.fail_on_file, OSError(errno.ENOSPC, "full"))
    assert raised.value.errno == errno.ENOSPC


def test_an_export_that_raises_is_a_crash_and_the_file_stays_readable(document):
    with pytest.raises(DocumentError, match="It crashed the program"):
        document.export("It", pool_calls.fail_on_file, KeyError())
    assert document.page_file(1).startswith(b"%PDF")


def test_the_host_process_loads_no_parser_and_keeps_its_global_state(tmp_path):
    (tmp_path / "file").write_bytes(pdf(text_page()))
    program = """
import logging, pathlib, sys, warnings
from PIL import Image
from pagefleet.config import Limits
state = lambda: (Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, [*warnings.filters], [*logging.root.handlers])
before = state()
import pagefleet.exports.writing
from pagefleet.documents.sandboxed import open_sandboxed
with open_sandboxed(pathlib.Path(sys.argv[1]), Limits()) as document:
    document.page_file(1), document.thumbnail(1, 0, 100, 25)
print({"pikepdf", "pypdfium2", "numpy", "multiprocessing"} & set(sys.modules))
import pagefleet.documents.render
print(state() == before)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "file"], cwd=CHECKOUT, text=True)
    assert printed.split() == ["set()", "True"]
