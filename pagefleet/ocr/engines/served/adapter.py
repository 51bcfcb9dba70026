"""A model adapter tells the shared client about one model: its prompts, its image size and its reply format."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from pagefleet.config import ModelConfig
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Block

RETRIED_FAULTS = ("loop", "empty_reply", "no_markup")


@dataclass(frozen=True)
class Prompt:
    text: str
    schema: dict[str, Any] | None = None
    before_image: bool = False
    keeps_special_tokens: bool = False
    """The reply's markup is made of special tokens, which a server leaves out unless it is asked."""
    template_options: dict[str, Any] | None = None
    """Variables for the model's chat template."""


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float | None = None
    """None leaves it to the model's own generation settings."""


@dataclass
class ParsedPage:
    blocks: list[tuple[Block, slice]] = field(default_factory=list)
    """Each block with the part of the reply that it came from."""
    malformed: bool = False
    """Some of the reply was not in the model's format. Its text is kept, with no box."""
    recognised: bool = False
    """The reply, or at least one block of it, was in the model's format."""
    warnings: list[Reason] = field(default_factory=list)
    """Warnings that only this model's format can give."""
    rotation: int | None = None
    """Set if the model says that the page is not upright: the degrees clockwise by which to rotate it."""
    diagnostics: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Region:
    label: str
    bbox: Box
    has_text: bool
    expected_tokens: int


@dataclass(frozen=True)
class BlockMode:
    """A fallback that asks for the page's layout, then makes one request for each region."""

    layout_prompt: Prompt
    layout_scale: float
    parse_layout: Callable[[str, int, int], list[Region]]
    block_prompt: Prompt
    parse_block: Callable[[str, Region], Block]


@dataclass(frozen=True)
class ModelAdapter:
    dpi: int
    fit: Callable[[Image.Image], Image.Image]
    """Resizes an image for the model. It runs in a pool process, so it must be module-level and cheap to import."""
    image_tokens: Callable[[int, int], int]
    """An upper estimate of a prompt's tokens from its image's size, used until the server gives its count."""
    page_prompt: Prompt
    parse_page: Callable[[str, int, int], ParsedPage]
    samplings: Sequence[Sampling]
    """The first is for the first attempt, and the others are for retries."""
    retried_faults: Sequence[str] = RETRIED_FAULTS
    """The faults that are retried with the next sampling. Otherwise a server error is retried with the same one."""
    block_mode: BlockMode | None = None
    smaller_image_saves_tokens: bool = True
    find_vocabulary: Callable[[ModelConfig], Path | None] | None = None
    """For a model whose tokens are plain text and not bytes: its tokenizer.json, if that is on this machine."""


def patch_tokens(patch_side: int, prompt_tokens: int) -> Callable[[int, int], int]:
    """`image_tokens` for a model that uses one token for each square patch of `patch_side` pixels."""
    return lambda width, height: math.ceil(width / patch_side) * math.ceil(height / patch_side) + prompt_tokens
