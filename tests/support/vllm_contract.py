"""What we rely on vLLM to do. `make test` checks it on our fake, and `make test-vllm` on the real server.

A subclass provides the fixture `vllm`: a server with surya's flags and a context length of CTX, whose model answers
surya's page prompt with PAGE_REPLY and granite's with DOCTAGS_REPLY.
"""

import base64
import http.client
import json
import re
import time
from contextlib import closing
from urllib.parse import urlsplit

import httpx
import pytest
from PIL import Image

from devstack.harness.commands import eventually
from devstack.samples.files import encode
from devstack.samples.replies import DOCTAGS_REPLY, PAGE_REPLY
from devstack.simulation.vllm import END_TOKEN, ENGINE_DEAD, MODEL
from pagefleet.http import async_client
from pagefleet.ocr.engines import granite, surya
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.engines.served.access import Access
from pagefleet.ocr.engines.served.server import ModelServer
from pagefleet.ocr.engines.served.stream import Reply

CTX = 2048
SIZE = (320, 320)


def request(prefix=None, size=SIZE, adapter=surya.adapter, **changes):
    url = "data:image/png;base64," + base64.b64encode(encode(Image.new("L", size, "white"))).decode()
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": adapter().page_prompt.text}]
    body = {"model": MODEL, "messages": [{"role": "user", "content": content}], "max_tokens": 600, "temperature": 0}
    body |= {"stream": True, "stream_options": {"include_usage": True, "continuous_usage_stats": True}}
    body |= {"logprobs": True, "top_logprobs": 0, "return_token_ids": True}
    if prefix:
        body["messages"].append({"role": "assistant", "content": prefix})
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    return body | changes


def get(vllm, path):
    return httpx.get(vllm.url.removesuffix("/v1") + path, timeout=60, trust_env=False)


def post(vllm, body, path="/v1/chat/completions"):
    return httpx.post(vllm.url.removesuffix("/v1") + path, json=body, timeout=600, trust_env=False)


def streaming(vllm):
    return httpx.stream("POST", f"{vllm.url}/chat/completions", json=request(), timeout=600, trust_env=False)


class Stream:
    def __init__(self, response):
        *events, done = re.findall("^data: (.*)", response.raise_for_status().text, re.MULTILINE)
        assert done == "[DONE]"
        self.chunks = list(map(json.loads, events))
        self.choices = [choice for chunk in self.chunks for choice in chunk["choices"]]
        self.text = "".join(choice["delta"]["content"] for choice in self.choices)
        self.finish_reason, self.usage = self.choices[-1]["finish_reason"], self.chunks[-1]["usage"]


def refusal(vllm, body):
    response = post(vllm, body)
    return response.status_code, response.json()["error"]["message"]


def prompt_of(vllm, tokens, **changes):
    """A request whose prompt, with its image, has exactly that many tokens."""
    bare = Stream(post(vllm, request(max_tokens=1))).usage["prompt_tokens"]
    return request(PAGE_REPLY[:50].rjust(tokens - bare, "x"), **{"max_tokens": 20} | changes)


def running(vllm):
    return float(re.search(r"^vllm:num_requests_running\{.*\} (\S+)$", get(vllm, "/metrics").text, re.MULTILINE)[1])


class VllmContract:
    def test_it_reports_its_own_name_its_model_and_its_context_length(self, vllm):
        (model,) = get(vllm, "/v1/models").json()["data"]
        assert (model["id"], model["owned_by"], model["max_model_len"]) == (MODEL, "vllm", CTX)
        assert (get(vllm, "/health").status_code, get(vllm, "/props").status_code) == (200, 404)
        gauges = set(re.findall(r"^vllm:(\w+)\{", get(vllm, "/metrics").text, re.MULTILINE))
        assert {"kv_cache_usage_perc", "num_requests_running", "num_requests_waiting"} <= gauges

    def test_a_character_is_a_token(self, vllm):
        assert post(vllm, {"prompt": "à è", "add_special_tokens": False}, "/tokenize").json()["count"] == 3

    def test_a_whole_reply_lists_and_counts_an_end_token_that_has_no_text(self, vllm):
        stream = Stream(post(vllm, request()))
        assert (stream.text, stream.finish_reason, stream.chunks[-1]["choices"]) == (PAGE_REPLY, "stop", [])
        assert {choice["finish_reason"] for choice in stream.choices[:-1]} == {None}
        tokens = 0
        for chunk in stream.chunks[1:-1]:
            (choice,) = chunk["choices"]
            entries = choice["logprobs"]["content"]
            end = [END_TOKEN] if choice["finish_reason"] else []
            assert [entry["token"] for entry in entries] == [*choice["delta"]["content"], *end]
            assert all(entry["logprob"] <= 0 and entry["top_logprobs"] == [] for entry in entries)
            tokens += len(choice["token_ids"])
            assert chunk["usage"]["completion_tokens"] == tokens
        assert tokens == len(PAGE_REPLY) + 1

    @pytest.mark.parametrize("size", [(28, 28), (812, 588), (2800, 28)])
    def test_our_estimate_of_a_prompt_is_never_too_low(self, vllm, size):
        counted = Stream(post(vllm, request(size=size, max_tokens=1))).usage["prompt_tokens"]
        assert counted <= surya.adapter().image_tokens(*size) < counted + 150

    @pytest.mark.parametrize(("cap", "finish_reason"), [(7, "length"), (40, "length"), (41, "stop")])
    def test_max_tokens_counts_the_end_token_and_a_continuation_gives_only_new_text(self, vllm, cap, finish_reason):
        stream = Stream(post(vllm, request(PAGE_REPLY[:-40], max_tokens=cap)))
        assert (stream.text, stream.finish_reason) == (PAGE_REPLY[-40:][:cap], finish_reason)
        assert stream.usage["completion_tokens"] == cap

    def test_the_space_at_the_end_of_a_prefix_is_trimmed_and_written_again(self, vllm):
        prefix = PAGE_REPLY[: PAGE_REPLY.index("Corte")]
        assert Stream(post(vllm, request(prefix, max_tokens=6))).text == " Corte"

    def test_the_context_length_ends_a_reply_as_max_tokens_does(self, vllm):
        stream = Stream(post(vllm, prompt_of(vllm, CTX - 5)))
        assert (stream.text, stream.finish_reason, stream.usage["total_tokens"]) == (PAGE_REPLY[50:55], "length", CTX)

    def test_special_tokens_are_left_out_unless_they_are_asked_for(self, vllm):
        assert Stream(post(vllm, request(adapter=granite.adapter))).text == "Marked up."
        assert Stream(post(vllm, request(adapter=granite.adapter, skip_special_tokens=False))).text == DOCTAGS_REPLY

    @pytest.mark.parametrize(
        ("changes", "status", "words"),
        [
            ({"max_tokens": CTX + 1}, 400, "cannot be greater than max_model_len="),
            ({"max_tokens": CTX - 10}, 400, f"maximum context length is {CTX} tokens"),
            ({"size": (1600, 1600)}, 400, f"exceeds model's maximum context length ({CTX})"),
            ({"size": (6000, 28)}, 400, "Failed to apply Qwen3VLProcessor"),
            ({"prefix": "<div", "add_generation_prompt": True}, 400, "Cannot set both `continue_final_message`"),
            ({"model": "another"}, 404, "The model `another` does not exist."),
        ],
    )
    def test_an_invalid_request_gets_this_status_and_message(self, vllm, changes, status, words):
        given, message = refusal(vllm, request(**changes))
        assert (given, words in message) == (status, True), message

    def test_a_prompt_that_exactly_fills_the_context_is_refused_and_the_connection_dropped(self, vllm):
        with closing(http.client.HTTPConnection(urlsplit(vllm.url).netloc, timeout=600)) as connection:
            body = json.dumps(prompt_of(vllm, CTX))
            connection.request("POST", "/v1/chat/completions", body, {"content-type": "application/json"})
            response = connection.getresponse()
            assert (response.status, response.will_close) == (400, False)
            assert "max_tokens must be at least 1" in response.read().decode()
            connection.sock.settimeout(4)  # An idle connection would last for five seconds.
            assert connection.sock.recv(1) == b""

    @pytest.mark.anyio
    async def test_our_client_recognises_every_context_overflow_and_its_next_request_succeeds(self, vllm):
        overruns = [prompt_of(vllm, CTX), prompt_of(vllm, CTX + 1), request(max_tokens=CTX), request(max_tokens=9999)]
        reasons = []
        async with async_client(vllm.url, httpx.Timeout(600)) as http:
            server = ModelServer(vllm.url, http, ServerTimeouts(time.time() + 60, 30), Access())
            await server.attach([MODEL])
            for body in (one for overrun in overruns for one in (overrun, request(max_tokens=2))):
                await server.generate(body, reply := Reply(), lambda: None)
                reasons.append(reply.finish_reason)
        assert reasons == ["rejected", "length"] * 4

    def test_closing_a_stream_stops_the_generation(self, vllm):
        before = vllm.tokens_generated()
        with streaming(vllm) as response:
            next(line for line in response.iter_lines() if '"token_ids"' in line)
        eventually(lambda: vllm.tokens_generated() > before and running(vllm) == 0)
        assert vllm.tokens_generated() - before < len(PAGE_REPLY)

    def test_when_its_engine_crashes_a_stream_ends_with_an_error_event(self, vllm):
        """This must stay the last test, since it kills the server that they share."""
        with streaming(vllm) as response:
            lines = filter(None, response.iter_lines())
            next(line for line in lines if '"token_ids"' in line)
            vllm.kill_engine()
            *_, error, done = lines
        assert (response.status_code, done) == (200, "data: [DONE]")
        assert json.loads(error.removeprefix("data:"))["error"]["message"] == ENGINE_DEAD
