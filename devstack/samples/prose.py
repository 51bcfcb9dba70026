"""Text that reads like a page to a loop guard: real words in an order that never repeats."""

import random

from devstack.simulation.vllm import div

_VOCABULARY = (
    "the court of appeal finds that a claim was filed in time and that notice reached both parties before "
    "any hearing città perché società già costs evidence witness statute contract lease tenant owner damages "
    "interest judgment order review section article within days after against under without however therefore"
)
WORDS = _VOCABULARY.split()


def prose(characters, seed=0):
    words = random.Random(seed).choices(WORDS, k=characters)
    return " ".join(words)[:characters].rstrip().ljust(characters, ".")


def page_reply(characters, seed=0, tiled=False):
    """A reply of exactly that length, which leaves no ink over. Its blocks each cover the page, or a band of it."""
    blocks = max(1, characters // 400)
    bands = [f"0 {1000 * index // blocks} 1000 {1000 * (index + 1) // blocks}" for index in range(blocks)]
    boxes = bands if tiled else ["0 0 1000 1000"] * blocks
    inside = characters - sum(len(div("<p></p>", box)) for box in boxes)
    lengths = [inside // blocks + (index < inside % blocks) for index in range(blocks)]
    return "".join(div(f"<p>{prose(lengths[index], f'{seed}/{index}')}</p>", box) for index, box in enumerate(boxes))
