"""Text that reads like a page to a loop guard: real words in an order that never repeats."""

import random

from tests.support.vllm import div

_VOCABULARY = (
    "the court of appeal finds that a claim was filed in time and that notice reached both parties before "
    "any hearing città perché società già costs evidence witness statute contract lease tenant owner damages "
    "interest judgment order review section article within days after against under without however therefore"
)
WORDS = _VOCABULARY.split()


def prose(characters, seed=0):
    words = random.Random(seed).choices(WORDS, k=characters)
    return " ".join(words)[:characters].rstrip().ljust(characters, ".")


def page_reply(characters, seed=0):
    """A reply of exactly that length, in blocks that each cover the page, so that no ink is left over."""
    box, blocks = "0 0 1000 1000", max(1, characters // 400)
    inside = characters - blocks * len(div("<p></p>", box))
    lengths = [inside // blocks + (index < inside % blocks) for index in range(blocks)]
    return "".join(div(f"<p>{prose(length, f'{seed}/{index}')}</p>", box) for index, length in enumerate(lengths))
