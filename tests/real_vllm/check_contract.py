"""The real vLLM does what our fake does."""

import pytest

from devstack.harness.real_vllm.server import serving
from pagefleet.config import parse_config
from tests.support.vllm_contract import CTX, VllmContract


class TestTheRealServer(VllmContract):
    @pytest.fixture(scope="class")
    @classmethod
    def vllm(cls, checkpoint, tmp_path_factory):
        config = parse_config({"models": {"m": {"engine": "surya", "weights": str(checkpoint), "ctx": CTX}}})
        with serving(config.model_named("m"), tmp_path_factory.mktemp("contract")) as server:
            yield server
