"""olmOCR 2, which replies with front matter and Markdown, and gives no boxes. Its package supplies the prompt."""

import re
from contextlib import AbstractAsyncContextManager

from PIL import Image

from pagefleet.config import ModelConfig
from pagefleet.ocr.engines.base import Engine, ServerTimeouts
from pagefleet.ocr.engines.served.adapter import (
    RETRIED_FAULTS,
    ModelAdapter,
    ParsedPage,
    Prompt,
    Sampling,
    patch_tokens,
)
from pagefleet.ocr.engines.served.engine import open_served
from pagefleet.ocr.engines.served.markdown_replies import markdown_blocks
from pagefleet.ocr.engines.upstream import import_from
from pagefleet.ocr.pool import ProcessPool
from pagefleet.text.markup import ends_inside_a_table

_LONGEST_SIDE = 1288
_FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---", re.DOTALL)
_FLAGS = ("is_rotation_valid", "is_table", "is_diagram")


def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AbstractAsyncContextManager[Engine]:
    return open_served(adapter(), model, pool, timeouts)


def adapter() -> ModelAdapter:
    return ModelAdapter(
        dpi=192,
        fit=fit,
        image_tokens=patch_tokens(28, prompt_tokens=200),
        page_prompt=Prompt(import_from("olmocr.prompts", "build_no_anchoring_v4_yaml_prompt")(), before_image=True),
        parse_page=_parse_page,
        samplings=[Sampling(temperature) for temperature in (0.1, 0.1, 0.2, 0.3, 0.5, 0.8, 0.9, 1.0)],
        retried_faults=(*RETRIED_FAULTS, "error", "cap", "window", "wrong_rotation"),
    )


def fit(image: Image.Image) -> Image.Image:
    scale = _LONGEST_SIDE / max(image.size)
    # The model's own processor refuses an image with a side under one patch.
    size = max(28, round(image.width * scale)), max(28, round(image.height * scale))
    return image.resize(size, Image.Resampling.LANCZOS)


def _parse_page(reply: str, _width: int, _height: int) -> ParsedPage:
    front = _FRONT_MATTER.match(reply)
    fields = _fields(front[1]) if front else None
    is_cut_in_front_matter = not front and re.fullmatch(r"\s*---(\n\w*(:.*)?)*-{0,2}", reply.rstrip("\n-"))
    start = front.end() if front and "primary_language" in front[1] else len(reply) if is_cut_in_front_matter else 0
    page = ParsedPage(list(markdown_blocks(reply, start)), recognised=fields is not None)
    page.malformed = ends_inside_a_table(reply)
    if fields:
        page.diagnostics = {"front_matter": fields}
        if not fields["is_rotation_valid"]:
            page.rotation = -int(str(fields["rotation_correction"])) % 360  # olmOCR's is anticlockwise.
    return page


def _fields(front_matter: str) -> dict[str, object] | None:
    """None for front matter that olmOCR's own pipeline would reject and retry."""
    pairs = (line.partition(":") for line in front_matter.splitlines() if line.strip())
    given = {key.strip(): value.strip().strip("'\"") for key, _, value in pairs}
    if set(given) != {"primary_language", "rotation_correction", *_FLAGS}:
        return None
    flags = {name: given[name].lower() for name in _FLAGS}
    if given["rotation_correction"] not in ("0", "90", "180", "270") or not set(flags.values()) <= {"true", "false"}:
        return None
    language = given["primary_language"]
    return {
        "primary_language": None if language in ("", "null") else language,
        "rotation_correction": int(given["rotation_correction"]),
        **{name: value == "true" for name, value in flags.items()},
    }
