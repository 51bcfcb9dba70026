"""The fake vLLM with tokens of several characters, of the kinds that surya 2.5's vocabulary has."""

import json
import re
from dataclasses import dataclass, field, replace

from devstack.simulation.vllm import END_TOKEN, END_TOKEN_ID, FakeVllm
from pagefleet.ocr.engines.served.accents import as_misdecoded

# Whole tags and headers, and pieces that run from a word into a tag or into white space.
TOKEN = re.compile(r"<\|[\w-]+\|>|</?\w+>|\.<|\.\n+| ?\w{1,4}|.", re.DOTALL)


@dataclass
class WordPieceVllm(FakeVllm):
    ids: dict[str, int] = field(default_factory=dict)

    def id_of(self, token):
        return self.ids.setdefault(token, len(self.ids))

    def write_vocabulary(self, folder, text):
        """Its pieces are added tokens, as surya 2.5's are."""
        added = [{"id": self.id_of(token), "content": token} for token in TOKEN.findall(text)]
        added.append({"id": END_TOKEN_ID, "content": END_TOKEN, "special": True})
        (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {}}, "added_tokens": added}))
        return folder

    def read_request(self, body):
        seen = super().read_request(body)
        seen.prompt_tokens += len(TOKEN.findall(seen.prefix)) - len(seen.prefix)
        return seen

    def generate(self, seen, say):
        limit = min(seen.body["max_tokens"], self.context_length - seen.prompt_tokens)
        unlimited = replace(seen, body=seen.body | {"max_tokens": 20 * limit}, prompt_tokens=-20 * limit)
        tokens = TOKEN.findall(super().generate(unlimited, say)[0])
        return "".join(tokens[:limit]), "length" if len(tokens) >= limit else "stop"

    async def pace(self, seen, say, text):
        tokens, start = TOKEN.findall(text), 0
        for first in range(0, len(tokens), self.tokens_per_chunk):
            chunk = tokens[first : first + self.tokens_per_chunk]
            seen.sent += len(chunk)
            yield start, "".join(chunk)
            start += len("".join(chunk))

    def _choice(self, seen, say, piece, start):
        tokens, decode = TOKEN.findall(piece), as_misdecoded if self.bad_tokenizer else "".join
        entries = [{"token": decode([token]), "logprob": say.logprob(start)} for token in tokens]
        choice = {"index": 0, "delta": {"content": decode(tokens)}, "finish_reason": None}
        logprobs = {"content": entries} if self.gives_logprobs else None
        return choice | {"logprobs": logprobs, "token_ids": list(map(self.id_of, tokens))}
