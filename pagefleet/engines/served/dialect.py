"""What one served model brings to the shared client: its prompts, its image size and its reply format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from pagefleet.config import ModelConfig
from pagefleet.results import Block, Box


@dataclass(frozen=True)
class Prompt:
    text: str
    schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float


@dataclass
class ParsedPage:
    blocks: list[tuple[Block, slice]] = field(default_factory=list)
    """Each block with the part of the reply that it came from."""
    malformed: bool = False
    """Some of the reply was not in the model's format. Its text is kept, with no box."""
    recognised: bool = False
    """At least one block was in the model's format."""


@dataclass(frozen=True)
class Region:
    label: str
    bbox: Box
    has_text: bool
    expected_characters: int


@dataclass(frozen=True)
class BlockMode:
    """Reading a page as a layout and then one request a region."""

    layout_prompt: Prompt
    layout_scale: float
    parse_layout: Callable[[str, int, int], list[Region]]
    block_prompt: Prompt
    parse_block: Callable[[str, Region], Block]


@dataclass(frozen=True)
class Dialect:
    model_id: str
    dpi: int
    fit: Callable[[Image.Image], Image.Image]
    """Runs in a pool process, so it must be a module-level function that is cheap to import."""
    image_tokens: Callable[[int, int], int]
    """An upper estimate of a prompt's tokens from its image's size, used until the server gives its count."""
    page_prompt: Prompt
    parse_page: Callable[[str, int, int], ParsedPage]
    samplings: Sequence[Sampling]
    """The first is the usual one; the others are for retries after a loop or an unusable reply."""
    block_mode: BlockMode | None = None
    find_vocabulary: Callable[[ModelConfig], Path | None] | None = None
    """For a model whose tokens are single characters: its tokenizer.json, if that is on this machine."""
