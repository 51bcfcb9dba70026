"""Our fake vLLM does what the real one does."""

import pytest

from devstack.simulation.vllm import FakeVllm, Say
from tests.support.vllm_contract import CTX, DOCTAGS_REPLY, PAGE_REPLY, VllmContract


def script(seen):
    if "docling" in str(seen.body["messages"][0]["content"][1]):
        return DOCTAGS_REPLY
    padding = seen.prefix[: len(seen.prefix) - len(seen.prefix.lstrip("x"))]
    return Say(padding + PAGE_REPLY, pause=0.01)


class Fake(FakeVllm):
    def tokens_generated(self):
        return sum(seen.sent for seen in self.seen)

    def kill_engine(self):
        self.engine_is_dead = True


class TestTheFake(VllmContract):
    @pytest.fixture
    def vllm(self):
        with Fake(script, context_length=CTX) as server:
            yield server
