"""One streamed reply from an OpenAI-compatible server."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import from_json


class Token(NamedTuple):
    text: str
    logprob: float | None


@dataclass
class Reply:
    """Filled while the reply streams, so that a request that is aborted keeps its text and counts."""

    tokens: list[Token] = field(default_factory=list)
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    characters: int = 0
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    finish_reason: str | None = None
    """The server's, or ours when it gave none: loop, window, rejected, unavailable, error or deadline."""
    error: str | None = None
    ended: bool = False

    @property
    def text(self) -> str:
        return "".join(token.text for token in self.tokens)

    @property
    def token_count(self) -> int:
        """The server's count, or ours for an aborted stream from a server that counts only at the end."""
        return self.completion_tokens if self.completion_tokens is not None else len(self.logprobs or self.tokens)

    def add_line(self, line: bytes) -> None:
        """Take one line of server-sent events. Raises ValueError for one that is not a completion chunk."""
        if not line.startswith(b"data:"):
            return
        if (data := line[5:].strip()) == b"[DONE]":
            self.ended = True
            return
        try:
            self._add_chunk(from_json(data))
        except (AttributeError, LookupError, TypeError) as error:
            raise ValueError("an event in the stream is not a completion chunk") from error

    def _add_chunk(self, chunk: dict[str, Any]) -> None:
        if error := chunk.get("error"):
            self.finish_reason, self.error = "error", error_message(error)
        if usage := chunk.get("usage"):
            self.prompt_tokens, self.completion_tokens = (
                int(usage["prompt_tokens"]),
                int(usage["completion_tokens"]),
            )
        elif timings := chunk.get("timings"):  # llama-server's running counts.
            self.prompt_tokens = int(timings["prompt_n"]) + int(timings.get("cache_n", 0))
            self.completion_tokens = int(timings["predicted_n"])
        for choice in chunk.get("choices") or ():
            entries = (choice.get("logprobs") or {}).get("content") or ()
            logprobs = [_finite(entry["logprob"]) for entry in entries]
            self.logprobs += logprobs
            self.token_ids += choice.get("token_ids") or ()
            text = (choice.get("delta") or {}).get("content") or ""
            self.characters += len(text)
            self.tokens += _tokens_of(text, [entry["token"] for entry in entries], logprobs)
            if choice.get("finish_reason") and not self.error:
                self.finish_reason = str(choice["finish_reason"])


def _tokens_of(text: str, pieces: list[str], logprobs: list[float]) -> list[Token]:
    """A chunk's text, token by token, so that confidences do not depend on how many tokens a chunk holds.

    The last chunk also lists the end token, which has no text. Text that the pieces do not match becomes one token.
    """
    tokens, position = [], 0
    for piece, logprob in zip(pieces, logprobs, strict=True):
        if not text.startswith(piece, position):
            break
        tokens.append(Token(piece, logprob))
        position += len(piece)
    if rest := text[position:]:
        tokens.append(Token(rest, min(logprobs[len(tokens) :], default=None)))
    return tokens


def _finite(logprob: float | None) -> float:
    # JSON cannot hold infinity, and a server may send it or null for a token that it thought impossible.
    return min(0.0, logprob) if logprob is not None and math.isfinite(logprob) else -9999.0


def error_message(error: object) -> str:
    if isinstance(error, dict):
        return error_message(error["error"]) if "error" in error else str(error.get("message", error))
    return str(error)
