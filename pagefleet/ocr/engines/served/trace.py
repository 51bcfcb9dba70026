"""One page's token budgets, and the record of every request made for it."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

from pagefleet.ocr.engines.served.adapter import Sampling
from pagefleet.ocr.engines.served.stream import Reply

_UNLIKELY_TOKENS = 20
_MAX_RAW_CHARACTERS = 200_000


@dataclass(frozen=True)
class Budget:
    max_tokens: int
    continuations: int
    context_length: int
    """The server's, or less if the request's context_tokens lowers it."""
    server_context_length: int


@dataclass
class Attempt:
    kind: str
    """page, smaller_page, layout, block, disputed_block or continuation."""
    max_tokens: int
    sampling: Sampling
    block: int | None
    tile: int | None = None
    reply: Reply = field(default_factory=Reply)
    started: float = field(default_factory=time.monotonic)
    seconds: float = 0.0
    fault: str | None = None
    """What was wrong with a reply that the server reported as successful."""

    def describe(self) -> dict[str, Any]:
        optional = {"tile": self.tile, "block": self.block, "fault": self.fault, "error": self.reply.error}
        return {
            "kind": self.kind,
            "max_tokens": self.max_tokens,
            "temperature": self.sampling.temperature,
            "prompt_tokens": self.reply.prompt_tokens,
            "tokens": self.reply.token_count,
            "finish_reason": self.reply.finish_reason,
            "seconds": round(self.seconds, 3),
            **{key: value for key, value in optional.items() if value is not None},
        }


@dataclass
class Trace:
    budget: Budget
    attempts: list[Attempt] = field(default_factory=list)
    accents_repaired: int = 0

    def diagnostics(self) -> dict[str, Any]:
        return {
            "model_attempts": [attempt.describe() for attempt in self.attempts],
            "tokens": sum(attempt.reply.token_count for attempt in self.attempts),
            "cap": self.budget.max_tokens,
            "context_tokens": self.budget.context_length,
            "served_context_tokens": self.budget.server_context_length,
            **({"accents_repaired": self.accents_repaired} if self.accents_repaired else {}),
        }

    def evidence(self) -> dict[str, Any]:
        """The raw replies, in the order of `model_attempts`, and the tokens that the model was least sure of."""
        limit = _MAX_RAW_CHARACTERS // max(1, sum(bool(attempt.reply.tokens) for attempt in self.attempts))
        scored = [
            (token.logprob, number, position)
            for number, attempt in enumerate(self.attempts)
            for position, token in enumerate(attempt.reply.tokens)
            if token.logprob is not None
        ]
        unlikely = []
        for logprob, number, position in sorted(scored)[:_UNLIKELY_TOKENS]:
            tokens = self.attempts[number].reply.tokens
            unlikely.append(
                {
                    "token": tokens[position].text,
                    "probability": round(math.exp(logprob), 4),
                    "after": "".join(token.text for token in tokens[max(0, position - 30) : position]),
                    "attempt": number + 1,
                }
            )
        raw_replies = [attempt.reply.text[:limit] for attempt in self.attempts]
        return {"raw_replies": raw_replies, "least_likely_tokens": unlikely}
