"""surya-ocr-2. Its package supplies the prompts, the image fit, the parsers and the labels.

Importing any of those loads torch, so it is done inside functions, which pool processes never call.
"""

import importlib.util
import json
import math
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from PIL import Image

from pagefleet.config import ModelConfig
from pagefleet.engines.base import Engine, ServerTerms
from pagefleet.engines.registry import ENGINES
from pagefleet.engines.served.dialect import BlockMode, Dialect, ParsedPage, Prompt, Region, Sampling
from pagefleet.engines.served.engine import open_served
from pagefleet.errors import UsageError
from pagefleet.markup import html_to_text, top_level_divs, without_unfinished_tag
from pagefleet.pool import ProcessPool
from pagefleet.results import Block, Box

_PARTS = {
    "surya.inference.parsers": ("clean_block_html", "denorm_bbox", "parse_full_page_html", "parse_layout"),
    "surya.inference.prompts": ("LAYOUT_JSON_SCHEMA", "PROMPT_MAPPING", "SKIP_OCR_LABELS"),
    "surya.inference.util": ("scale_to_fit",),
    "surya.layout.label": ("LAYOUT_PRED_RELABEL",),
}
_PIXELS_A_TOKEN = 32
_PROMPT_TEXT_TOKENS = 200


@asynccontextmanager
async def open_engine(model: ModelConfig, pool: ProcessPool, terms: ServerTerms) -> AsyncIterator[Engine]:
    async with open_served(dialect(), model, pool, terms) as engine:
        yield engine


def dialect() -> Dialect:
    """Raises UsageError when the installed surya lacks a part that we use."""
    surya, served = _surya(), ENGINES["surya"].served
    assert served
    try:
        page, layout, block = (surya.PROMPT_MAPPING[name] for name in ("high_accuracy_bbox", "layout", "block"))
    except KeyError as error:
        raise _lacks(f"the prompt {error}") from None
    # llama-server's grammars do not know \d.
    schema = json.loads(json.dumps(surya.LAYOUT_JSON_SCHEMA).replace(r"\\d", "[0-9]"))
    return Dialect(
        model_id=served.weights,
        dpi=192,
        fit=fit,
        image_tokens=_image_tokens,
        page_prompt=Prompt(page),
        parse_page=_parse_page,
        samplings=(Sampling(0.0, 0.1), Sampling(0.2, 0.95), Sampling(0.4, 0.95)),
        block_mode=BlockMode(Prompt(layout, schema), 0.5, _parse_layout, Prompt(block), _parse_block),
        find_vocabulary=_find_vocabulary,
    )


@cache
def _surya() -> SimpleNamespace:
    parts = SimpleNamespace()
    for module, names in _PARTS.items():
        for name in names:
            try:
                setattr(parts, name, getattr(importlib.import_module(module), name))
            except (ImportError, AttributeError) as error:
                raise _lacks(f"{module}.{name} ({error})") from None
    return parts


def _lacks(part: str) -> UsageError:
    message = f'The installed surya lacks {part}. In a clone of pagefleet, run: pip install ".[surya]"'
    return UsageError("engine_not_installed", message)


def fit(image: Image.Image) -> Image.Image:
    return _scale_to_fit()(image)


@cache
def _scale_to_fit() -> Callable[[Image.Image], Image.Image]:
    """Loaded by its file, since its package would bring torch into every pool process."""
    package = importlib.util.find_spec("surya")
    assert package
    assert package.origin
    spec = importlib.util.spec_from_file_location("surya_util", Path(package.origin).parent / "inference/util.py")
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    function: Callable[[Image.Image], Image.Image] = module.scale_to_fit
    return function


def _find_vocabulary(model: ModelConfig) -> Path | None:
    """In the folder of the weights, or in Hugging Face's cache. Nothing is downloaded."""
    from huggingface_hub import try_to_load_from_cache

    weights = model.weights_source
    if (path := Path(weights, "tokenizer.json")).exists():
        return path
    try:
        cached = try_to_load_from_cache(weights, path.name, revision=model.revision)
    except ValueError:  # A folder's path is no name on the hub.
        return None
    return Path(cached) if isinstance(cached, str) else None


def _image_tokens(width: int, height: int) -> int:
    return math.ceil(width / _PIXELS_A_TOKEN) * math.ceil(height / _PIXELS_A_TOKEN) + _PROMPT_TEXT_TOKENS


def _parse_page(reply: str, width: int, height: int) -> ParsedPage:
    """surya's parser is given one div at a time, so that we see what it would drop."""
    page = ParsedPage()
    reply = without_unfinished_tag(reply)
    for span, closed in top_level_divs(reply):
        parsed = _surya().parse_full_page_html(reply[span])
        bbox = _in_pixels(parsed[0].bbox, width, height) if len(parsed) == 1 else None
        if bbox:
            block = _block(_label(parsed[0].label), bbox, parsed[0].html)
            if parsed[0].label == "Complex-Block" and not block.text:
                block.label = "ComplexBlock"  # As a Figure, it would excuse the print that it left unread.
            page.blocks.append((block, span))
            page.recognised = True
            page.malformed |= not closed
        elif html_to_text(stray := re.sub("```[a-z]*", "", reply[span])):
            page.blocks.append((_block("Text", None, stray.strip()), span))
            page.malformed = True
    return page


def _parse_layout(reply: str, width: int, height: int) -> list[Region]:
    try:
        parsed = _surya().parse_layout(reply)
    except (ValueError, TypeError, AttributeError):
        return []
    boxes = [_in_pixels(item.bbox, width, height) for item in parsed]
    return [
        Region(_label(item.label), box, item.label not in _surya().SKIP_OCR_LABELS, item.count)
        for item, box in zip(parsed, boxes, strict=True)
        if box
    ]


def _parse_block(reply: str, region: Region) -> Block:
    return _block(region.label, region.bbox, _surya().clean_block_html(without_unfinished_tag(reply)))


def _label(raw: str) -> str:
    return str(_surya().LAYOUT_PRED_RELABEL.get(raw, raw))


def _block(label: str, bbox: Box | None, html: str) -> Block:
    # surya empties every figure, and with it a Complex-Block's text. We empty only those without text.
    text = html_to_text(html)
    is_picture = label in {_label(raw) for raw in _surya().SKIP_OCR_LABELS}
    return Block(label=label, bbox=bbox, text=text, html="" if is_picture and not text else html)


def _in_pixels(bbox: Sequence[float], width: int, height: int) -> Box | None:
    if not all(map(math.isfinite, bbox)):
        return None
    x0, y0, x1, y1 = map(round, _surya().denorm_bbox([min(max(edge, 0), 1000) for edge in bbox], width, height))
    return (x0, y0, x1, y1) if x0 <= x1 and y0 <= y1 else None
