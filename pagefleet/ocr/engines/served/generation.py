"""Getting one completion within a page's token budgets: the request, its retries and its continuations."""

import asyncio
import math
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pagefleet.ocr.engines.served import loops
from pagefleet.ocr.engines.served.accents import Vocabulary
from pagefleet.ocr.engines.served.adapter import Prompt, Sampling
from pagefleet.ocr.engines.served.images import EncodedImage
from pagefleet.ocr.engines.served.server import ModelServer
from pagefleet.ocr.engines.served.stream import Reply, Token
from pagefleet.ocr.engines.served.trace import Attempt, Trace

StopReason = Literal["complete", "cap", "window", "restarted", "loop", "error", "deadline"]
"""`cap` is the max_tokens limit and `window` the context length. Stored diagnostics use these words."""

_PAUSES_AFTER_ERRORS = (0.5, 2.0)
# A continuation's prompt may count a few tokens more than the last request's prompt and reply did.
_CONTINUATION_OVERHEAD = 8
# In characters.
_FIRST_LOOP_CHECK = 600
_MIN_RESTART_MATCH, _MAX_RESTART_MATCH = 12, 60
_MAX_BOX_DRIFT = 5  # In thousandths of the page: less than the height of a line.
_BOX = re.compile(r"(?:[ ,]|\|><\|)".join(["([0-9]{1,4})"] * 4))


@dataclass(frozen=True)
class Request:
    kind: str
    image: EncodedImage
    prompt: Prompt
    sampling: Sampling
    estimated_tokens: int
    block: int | None = None
    expected_tokens: int = 0
    """The page is known to hold this much text, so a reply up to this long is not a loop however it repeats."""
    find_loop: Callable[..., int | None] = loops.find_loop


@dataclass
class Completion:
    """Updated in place, so that it keeps its text when the page's deadline interrupts it."""

    tokens: list[Token] = field(default_factory=list)
    stop_reason: StopReason = "deadline"
    error: str | None = None
    last_attempt: Attempt | None = None
    token_count: int = 0
    """By the server's count. An item of `tokens` may hold several."""

    @property
    def text(self) -> str:
        return "".join(token.text for token in self.tokens)

    def confidence(self, span: slice) -> float | None:
        """The mean probability of the tokens that start within that part of the text."""
        probabilities, position = [], 0
        for token in self.tokens:
            if position >= span.stop:
                break
            if position >= span.start and token.logprob is not None:
                probabilities.append(math.exp(token.logprob))
            position += len(token.text)
        return round(sum(probabilities) / len(probabilities), 4) if probabilities else None

    def truncate(self, characters: int) -> None:
        length = len(self.text)
        while length > characters:
            last = self.tokens.pop()
            length -= len(last.text)
            if length < characters:  # The cut falls inside this token.
                self.tokens.append(last._replace(text=last.text[: characters - length]))


@dataclass
class Generator:
    """Belongs to one page. Every request for that page goes through it."""

    server: ModelServer
    trace: Trace
    vocabulary: Vocabulary | None
    retries_errors: bool = True
    tile: int | None = None
    """Set in the copy that reads one of the page's tiles."""

    async def complete(self, request: Request, completion: Completion) -> None:
        budget = self.trace.budget
        used = request.estimated_tokens
        for continuation in range(budget.continuations + 1):
            room = budget.context_length - used
            if room < 1:
                completion.stop_reason = "window"
                return
            reply = await self._extend(request, completion, min(budget.max_tokens, room), continuing=continuation > 0)
            served = self.server.context_length or 0
            if reply.finish_reason == "rejected" and 0 < served < budget.server_context_length:
                # The server did not report its context length until it rejected this request.
                self.trace.budget = replace(
                    budget, context_length=min(budget.context_length, served), server_context_length=served
                )
                if not continuation:
                    await self.complete(request, completion)
                return
            if completion.stop_reason not in ("cap", "window") or reply.finish_reason == "rejected":
                return
            used = (reply.prompt_tokens or used) + reply.token_count + _CONTINUATION_OVERHEAD
        if used >= budget.context_length:
            completion.stop_reason = "window"

    async def _extend(self, request: Request, completion: Completion, max_tokens: int, *, continuing: bool) -> Reply:
        """Append one reply to the completion, and set the stop reason that applies if nothing more is added."""
        # A chat template may trim the prefix, so send it trimmed and let the model write the space again.
        prefix = list(completion.tokens)
        while prefix and (not prefix[-1].text or prefix[-1].text[-1].isspace()):
            prefix.pop()
        prefix_text = "".join(token.text for token in prefix)
        completion.stop_reason = "deadline"
        attempts: list[Attempt] = []
        remaining = replace(request, expected_tokens=request.expected_tokens - completion.token_count)
        try:
            await self._request_with_retries(remaining, prefix_text, max_tokens, attempts, continuing=continuing)
        finally:
            restarted = self._join(completion, prefix, prefix_text, attempts)
        attempt = completion.last_attempt = attempts[-1]
        completion.error = attempt.reply.error
        completion.token_count += attempt.reply.token_count
        completion.stop_reason = self._stop_reason(attempt)
        if completion.stop_reason != "error":
            self._check_for_loop(request, completion, attempt)
        if restarted and completion.stop_reason in ("cap", "window"):
            completion.stop_reason, attempt.fault = "restarted", "restarted"
        return attempt.reply

    def _join(self, completion: Completion, prefix: list[Token], prefix_text: str, attempts: list[Attempt]) -> bool:
        """Returns whether the model started over, as it does when a server ignores the continuation flags."""
        last = attempts[-1].reply
        unfinished = last.finish_reason in ("error", "unavailable", "deadline", "abort")
        reply = max((attempt.reply for attempt in attempts), key=lambda r: r.characters) if unfinished else last
        tokens = self._repaired_tokens(reply)
        opening = "".join(token.text for token in tokens[:_MAX_RESTART_MATCH]).lstrip()[:_MAX_RESTART_MATCH]
        if _begin_alike(opening, prefix_text.lstrip()):
            if last.finish_reason == "stop" or reply.characters > len(prefix_text):
                completion.tokens = tokens
            return True
        if tokens:
            completion.tokens = prefix + tokens
        return False

    def _repaired_tokens(self, reply: Reply) -> list[Token]:
        pieces = self.vocabulary.repair(reply.text, reply.token_ids) if self.vocabulary and reply.token_ids else None
        if pieces is None:
            return list(reply.tokens)
        self.trace.accents_repaired += (Counter("".join(pieces)) - Counter(reply.text)).total()
        if len(reply.logprobs) == len(pieces):
            return list(map(Token, pieces, reply.logprobs))
        return [Token(piece, None) for piece in pieces]

    def _stop_reason(self, attempt: Attempt) -> StopReason:
        match attempt.reply.finish_reason:
            case "stop":
                return "complete"
            case "length":
                at_max_tokens = attempt.max_tokens == self.trace.budget.max_tokens
                counted = attempt.reply.completion_tokens
                return "cap" if at_max_tokens and (counted is None or counted >= attempt.max_tokens) else "window"
            case "window" | "rejected":
                return "window"
            case "loop" | "repetition":
                return "loop"
        return "error"

    def _check_for_loop(self, request: Request, completion: Completion, attempt: Attempt) -> None:
        if not request.expected_tokens or completion.token_count > request.expected_tokens:
            onset = request.find_loop(completion.text, cut=completion.stop_reason != "complete")
            if onset is not None:
                completion.stop_reason = "loop"
                completion.truncate(onset)
        if completion.stop_reason == "loop":
            attempt.fault = "loop"

    async def _request_with_retries(
        self, request: Request, prefix: str, max_tokens: int, attempts: list[Attempt], *, continuing: bool
    ) -> None:
        pauses = iter(_PAUSES_AFTER_ERRORS if self.retries_errors or continuing else ())
        while True:
            kind = "continuation" if continuing else request.kind
            attempt = Attempt(kind, max_tokens, request.sampling, request.block, self.tile)
            attempts.append(attempt)
            self.trace.attempts.append(attempt)
            await self._request(request, prefix, attempt)
            if attempt.reply.finish_reason == "unavailable":
                await self.server.wait_out_outage(attempt.reply.error)
            elif self._stop_reason(attempt) == "error" and (pause := next(pauses, None)) is not None:
                await asyncio.sleep(pause)
            else:
                return

    async def _request(self, request: Request, prefix: str, attempt: Attempt) -> None:
        reply, budget = attempt.reply, self.trace.budget
        next_check = _FIRST_LOOP_CHECK

        def should_stop() -> str | None:
            nonlocal next_check
            # The server enforces only its own context length, and our estimate of the prompt may have been low.
            used = (reply.prompt_tokens or 0) + reply.token_count
            if budget.context_length < budget.server_context_length and used > budget.context_length:
                return "window"
            length = len(prefix) + reply.characters
            if length < next_check or reply.token_count < request.expected_tokens:
                return None
            next_check = length + max(200, length // 16)
            return None if request.find_loop(prefix + reply.text) is None else "loop"

        try:
            await self.server.generate(_request_body(request, prefix, attempt.max_tokens), reply, should_stop)
        finally:
            reply.finish_reason = reply.finish_reason or "deadline"
            attempt.seconds = time.monotonic() - attempt.started


def _begin_alike(opening: str, earlier: str) -> bool:
    """A model that samples may write its first box a little differently each time."""
    now, then = _BOX.search(opening), _BOX.search(earlier, 0, _MAX_RESTART_MATCH)
    if now and then:
        edges = zip(now.groups(), then.groups(), strict=True)
        if all(abs(int(edge) - int(before)) <= _MAX_BOX_DRIFT for edge, before in edges):
            opening = opening.replace(now[0], then[0], 1)
    shared = min(len(opening), len(earlier))
    return shared >= _MIN_RESTART_MATCH and opening[:shared] == earlier[:shared]


def _request_body(request: Request, prefix: str, max_tokens: int) -> dict[str, Any]:
    content = [
        {"type": "image_url", "image_url": {"url": request.image.url}},
        {"type": "text", "text": request.prompt.text},
    ]
    body: dict[str, Any] = {
        "messages": [{"role": "user", "content": content[::-1] if request.prompt.before_image else content}],
        "max_tokens": max_tokens,
        "temperature": request.sampling.temperature,
        **({} if request.sampling.top_p is None else {"top_p": request.sampling.top_p}),
        "return_token_ids": True,
        **({"skip_special_tokens": False} if request.prompt.keeps_special_tokens else {}),
        **({"chat_template_kwargs": request.prompt.template_options} if request.prompt.template_options else {}),
    }
    if prefix:
        body["messages"].append({"role": "assistant", "content": prefix})
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    elif request.prompt.schema:  # In a continuation, a schema would force the JSON to begin again.
        schema = {"name": "structured_output", "schema": request.prompt.schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body
