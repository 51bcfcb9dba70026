"""One answer from the model within a page's budgets: the request, its retries and its continuations."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pagefleet.ocr.engines.served import loops
from pagefleet.ocr.engines.served.accents import Vocabulary
from pagefleet.ocr.engines.served.adapter import Prompt, Sampling
from pagefleet.ocr.engines.served.pictures import Picture
from pagefleet.ocr.engines.served.server import ModelServer
from pagefleet.ocr.engines.served.stream import Reply, Token
from pagefleet.ocr.engines.served.trace import Attempt, Trace

Ending = Literal["whole", "cap", "window", "restarted", "loop", "error", "deadline"]

_PAUSES_AFTER_ERRORS = (0.5, 2.0)
# A continuation's prompt may count a few tokens more than the last request's prompt and reply did.
_SEAM_TOKENS = 8
_FIRST_LOOP_CHECK = 600
_RESTART_EVIDENCE = (12, 60)


@dataclass(frozen=True)
class Question:
    kind: str
    picture: Picture
    prompt: Prompt
    sampling: Sampling
    estimated_tokens: int
    block: int | None = None
    honest_characters: int = 0
    """A reply up to this long is what the page is known to hold, however it repeats."""
    find_loop: Callable[..., int | None] = loops.find_loop


@dataclass
class Answer:
    """Filled as it grows, so that it keeps its text when the page's deadline interrupts it."""

    tokens: list[Token] = field(default_factory=list)
    ending: Ending = "deadline"
    error: str | None = None
    last_attempt: Attempt | None = None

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

    def cut_back_to(self, characters: int) -> None:
        length = len(self.text)
        while length > characters:
            length -= len(self.tokens.pop().text)


@dataclass
class Generator:
    """Belongs to one page. Every request for that page goes through it."""

    server: ModelServer
    trace: Trace
    vocabulary: Vocabulary | None
    retries_errors: bool = True

    async def answer(self, question: Question, answer: Answer) -> None:
        budget = self.trace.budget
        used = question.estimated_tokens
        for turn in range(budget.continuations + 1):
            room = budget.window - used
            if room < 1:
                answer.ending = "window"
                return
            reply = await self._extend(question, answer, min(budget.cap, room), continuing=turn > 0)
            if (
                reply.finish_reason == "rejected"
                and (served := self.server.window or 0)
                and served < budget.served_window
            ):
                # The server named no window until it refused this request.
                self.trace.budget = replace(budget, window=min(budget.window, served), served_window=served)
                if not turn:
                    await self.answer(question, answer)
                return
            if answer.ending not in ("cap", "window") or reply.finish_reason == "rejected":
                return
            used = (reply.prompt_tokens or used) + reply.token_count + _SEAM_TOKENS
        if used >= budget.window:
            answer.ending = "window"

    async def _extend(self, question: Question, answer: Answer, max_tokens: int, *, continuing: bool) -> Reply:
        """Add one reply to the answer, and set how the answer ends if nothing more is added."""
        # A chat template may trim the prefix, so send it trimmed and let the model write the space again.
        prefix = list(answer.tokens)
        while prefix and (not prefix[-1].text or prefix[-1].text[-1].isspace()):
            prefix.pop()
        prefix_text = "".join(token.text for token in prefix)
        answer.ending = "deadline"
        attempts: list[Attempt] = []
        try:
            await self._request_with_retries(question, prefix_text, max_tokens, attempts, continuing=continuing)
        finally:
            restarted = self._join(answer, prefix, prefix_text, attempts)
        attempt = answer.last_attempt = attempts[-1]
        answer.error = attempt.reply.error
        answer.ending = self._ending(attempt)
        if answer.ending != "error":
            self._check_for_loop(question, answer, attempt)
        if restarted and answer.ending in ("cap", "window"):
            answer.ending, attempt.fault = "restarted", "restarted"
        return attempt.reply

    def _join(self, answer: Answer, prefix: list[Token], prefix_text: str, attempts: list[Attempt]) -> bool:
        """Returns whether the model began again, as it does when a server ignores the continuation flags."""
        last = attempts[-1].reply
        unfinished = last.finish_reason in ("error", "unavailable", "deadline", "abort")
        reply = max((attempt.reply for attempt in attempts), key=lambda r: r.characters) if unfinished else last
        tokens = self._mended(reply)
        least, most = _RESTART_EVIDENCE
        opening = "".join(token.text for token in tokens[:most]).lstrip()[:most]
        shared = min(len(opening), len(prefix_text.lstrip()))
        if shared >= least and prefix_text.lstrip().startswith(opening[:shared]):
            if last.finish_reason == "stop" or reply.characters > len(prefix_text):
                answer.tokens = tokens
            return True
        if tokens:
            answer.tokens = prefix + tokens
        return False

    def _mended(self, reply: Reply) -> list[Token]:
        pieces = self.vocabulary.mend(reply.text, reply.token_ids) if self.vocabulary and reply.token_ids else None
        if pieces is None:
            return list(reply.tokens)
        served = set(reply.text)
        self.trace.accents_repaired += sum(character not in served for character in "".join(pieces))
        if len(reply.logprobs) == len(pieces):
            return list(map(Token, pieces, reply.logprobs))
        return [Token(piece, None) for piece in pieces]

    def _ending(self, attempt: Attempt) -> Ending:
        match attempt.reply.finish_reason:
            case "stop":
                return "whole"
            case "length":
                at_cap = attempt.max_tokens == self.trace.budget.cap
                counted = attempt.reply.completion_tokens
                return "cap" if at_cap and (counted is None or counted >= attempt.max_tokens) else "window"
            case "window" | "rejected":
                return "window"
            case "loop" | "repetition":
                return "loop"
        return "error"

    def _check_for_loop(self, question: Question, answer: Answer, attempt: Attempt) -> None:
        text = answer.text
        if len(text) > question.honest_characters:
            onset = question.find_loop(text, cut=answer.ending != "whole")
            if onset is not None:
                answer.ending = "loop"
                answer.cut_back_to(onset)
        if answer.ending == "loop":
            attempt.fault = "loop"

    async def _request_with_retries(
        self, question: Question, prefix: str, max_tokens: int, attempts: list[Attempt], *, continuing: bool
    ) -> None:
        pauses = iter(_PAUSES_AFTER_ERRORS if self.retries_errors or continuing else ())
        while True:
            kind = "continuation" if continuing else question.kind
            attempt = Attempt(kind, max_tokens, question.sampling, question.block)
            attempts.append(attempt)
            self.trace.attempts.append(attempt)
            await self._request(question, prefix, attempt)
            if attempt.reply.finish_reason == "unavailable":
                await self.server.wait_for_return(attempt.reply.error)
            elif self._ending(attempt) == "error" and (pause := next(pauses, None)) is not None:
                await asyncio.sleep(pause)
            else:
                return

    async def _request(self, question: Question, prefix: str, attempt: Attempt) -> None:
        reply, budget = attempt.reply, self.trace.budget
        next_check = max(_FIRST_LOOP_CHECK, question.honest_characters)

        def should_stop() -> str | None:
            nonlocal next_check
            # The server holds only its own window, and our estimate of the prompt may have been low.
            if budget.window < budget.served_window and (reply.prompt_tokens or 0) + reply.token_count > budget.window:
                return "window"
            length = len(prefix) + reply.characters
            if length < next_check:
                return None
            next_check = length + max(200, length // 16)
            return None if question.find_loop(prefix + reply.text) is None else "loop"

        try:
            await self.server.generate(_request_body(question, prefix, attempt.max_tokens), reply, should_stop)
        finally:
            reply.finish_reason = reply.finish_reason or "deadline"
            attempt.seconds = time.monotonic() - attempt.started


def _request_body(question: Question, prefix: str, max_tokens: int) -> dict[str, Any]:
    content = [
        {"type": "image_url", "image_url": {"url": question.picture.url}},
        {"type": "text", "text": question.prompt.text},
    ]
    body: dict[str, Any] = {
        "messages": [{"role": "user", "content": content[::-1] if question.prompt.before_image else content}],
        "max_tokens": max_tokens,
        "temperature": question.sampling.temperature,
        **({} if question.sampling.top_p is None else {"top_p": question.sampling.top_p}),
        "return_token_ids": True,
        **({"skip_special_tokens": False} if question.prompt.keeps_special_tokens else {}),
    }
    if prefix:
        body["messages"].append({"role": "assistant", "content": prefix})
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    elif question.prompt.schema:  # In a continuation, a schema would force the JSON to begin again.
        schema = {"name": "structured_output", "schema": question.prompt.schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body
