"""Filler text that does not trigger loop detection: real words in random order."""

import random

from devstack.samples.replies import div

_VOCABULARY = (
    "the court of appeal finds that a claim was filed in time and that notice reached both parties before "
    "any hearing città perché società già costs evidence witness statute contract lease tenant owner damages "
    "interest judgment order review section article within days after against under without however therefore"
)
WORDS = _VOCABULARY.split()


def prose(characters: int, seed: int | str = 0) -> str:
    words = random.Random(seed).choices(WORDS, k=characters)
    return " ".join(words)[:characters].rstrip().ljust(characters, ".")


def page_reply(characters: int, seed: int = 0, tiled: bool = False) -> str:
    """A reply of exactly that length that covers all ink. Each block spans the page or, if `tiled`, a band of it."""
    blocks = max(1, characters // 400)
    bands = [f"0 {1000 * index // blocks} 1000 {1000 * (index + 1) // blocks}" for index in range(blocks)]
    boxes = bands if tiled else ["0 0 1000 1000"] * blocks
    inside = characters - sum(len(div("<p></p>", box)) for box in boxes)
    lengths = [inside // blocks + (index < inside % blocks) for index in range(blocks)]
    return "".join(div(f"<p>{prose(lengths[index], f'{seed}/{index}')}</p>", box) for index, box in enumerate(boxes))
