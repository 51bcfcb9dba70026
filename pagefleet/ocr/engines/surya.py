"""surya 2 and 2.5, which take the same requests. A reply is parsed in whichever of their formats it comes.

surya's package supplies the prompts, the image resizing, the parsers of surya 2 and the labels.
Importing any of those loads torch, so it is done inside functions, which pool processes never call.
"""

import json
import re
from contextlib import AbstractAsyncContextManager
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

from PIL import Image

from pagefleet.config import ModelConfig
from pagefleet.ocr.engines.base import Engine, ServerTimeouts
from pagefleet.ocr.engines.served.adapter import (
    BlockMode,
    ModelAdapter,
    ParsedPage,
    Prompt,
    Region,
    Sampling,
    patch_tokens,
)
from pagefleet.ocr.engines.served.compact import parse_compact, standard_html
from pagefleet.ocr.engines.served.divs import in_pixels
from pagefleet.ocr.engines.served.engine import open_served
from pagefleet.ocr.engines.upstream import import_from, import_from_file, missing_part
from pagefleet.ocr.pool import ProcessPool
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block
from pagefleet.text.markup import html_to_text, without_unfinished_tag

_IMPORTS = {
    "surya.inference.parsers": ("clean_block_html", "parse_full_page_html", "parse_layout"),
    "surya.inference.prompts": ("LAYOUT_JSON_SCHEMA", "PROMPT_MAPPING", "SKIP_OCR_LABELS"),
    "surya.inference.util": ("scale_to_fit",),
    "surya.layout.label": ("LAYOUT_PRED_RELABEL",),
}
_DESCRIPTION = re.compile(r"""<p class=["']img-desc["']>(.*?)(?:</p>|\Z)""", re.DOTALL)
_ALT = re.compile(r"""<img\b[^<>]*\salt=(["'])(.*?)\1""", re.DOTALL)


def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AbstractAsyncContextManager[Engine]:
    return open_served(adapter(), model, pool, timeouts)


def adapter() -> ModelAdapter:
    """Raises UsageError when the installed surya lacks a part that we use."""
    surya = _surya()
    try:
        page, layout, block = (surya.PROMPT_MAPPING[name] for name in ("high_accuracy_bbox", "layout", "block"))
    except KeyError as error:
        raise missing_part("surya", f"the prompt {error}") from None
    # llama-server's grammars do not know \d.
    schema = json.loads(json.dumps(surya.LAYOUT_JSON_SCHEMA).replace(r"\\d", "[0-9]"))
    return ModelAdapter(
        dpi=192,
        fit=fit,
        image_tokens=patch_tokens(32, prompt_tokens=200),
        page_prompt=Prompt(page),
        parse_page=_parse_page,
        samplings=(Sampling(0.0, 0.1), Sampling(0.2, 0.95), Sampling(0.4, 0.95)),
        block_mode=BlockMode(Prompt(layout, schema), 0.5, _parse_layout, Prompt(block), _parse_block),
        find_vocabulary=_find_vocabulary,
    )


@cache
def _surya() -> SimpleNamespace:
    return SimpleNamespace(**{name: import_from(module, name) for module, names in _IMPORTS.items() for name in names})


def fit(image: Image.Image) -> Image.Image:
    fitted: Image.Image = import_from_file("surya", "inference/util.py", "scale_to_fit")(image)
    return fitted


def _find_vocabulary(model: ModelConfig) -> Path | None:
    """In the folder of the weights, or in Hugging Face's cache. Nothing is downloaded."""
    from huggingface_hub import try_to_load_from_cache

    weights = model.weights_source
    if (path := Path(weights, "tokenizer.json")).exists():
        return path
    try:
        cached = try_to_load_from_cache(weights, path.name, revision=model.revision)
    except ValueError:  # A folder's path is not a valid repository name.
        return None
    return Path(cached) if isinstance(cached, str) else None


def _parse_page(reply: str, width: int, height: int) -> ParsedPage:
    return parse_compact(reply, partial(_parse_div, width, height))


def _parse_div(width: int, height: int, markup: str, is_compact: bool) -> Block | None:
    parsed = _surya().parse_full_page_html(markup)
    if len(parsed) != 1 or not (bbox := in_pixels(parsed[0].bbox, width, height)):
        return None
    block = _block(_label(parsed[0].label), bbox, parsed[0].html)
    if parsed[0].label == "Complex-Block":
        if not block.text:
            block.label = "ComplexBlock"  # Labelled as a Figure, its unread print would not be flagged.
    elif _is_picture(block.label) and (is_compact or block.description):
        # surya 2.5 fills a picture with its own words and with guesses at the labels. Its package discards both.
        alt = _ALT.search(parsed[0].html)
        words = [block.description or (alt and html_to_text(alt[2])), block.text]
        block.text, block.html, block.description = "", "", "\n".join(filter(None, words)) or None
    return block


def _parse_layout(reply: str, width: int, height: int) -> list[Region]:
    try:
        parsed = _surya().parse_layout(re.sub(r"<\|([0-9]+)\|>", r" \1 ", reply))
    except (ValueError, TypeError, AttributeError):
        return []
    boxes = [in_pixels(item.bbox, width, height) for item in parsed]
    return [
        Region(_label(item.label), box, item.label not in _surya().SKIP_OCR_LABELS, item.count)
        for item, box in zip(parsed, boxes, strict=True)
        if box
    ]


def _parse_block(reply: str, region: Region) -> Block:
    return _block(region.label, region.bbox, _surya().clean_block_html(standard_html(without_unfinished_tag(reply))))


def _label(raw: str) -> str:
    return str(_surya().LAYOUT_PRED_RELABEL.get(raw, raw))


def _is_picture(label: str) -> bool:
    return label in {_label(raw) for raw in _surya().SKIP_OCR_LABELS}


def _block(label: str, bbox: Box | None, html: str) -> Block:
    description = html_to_text("<br>".join(_DESCRIPTION.findall(html))) or None
    html = _DESCRIPTION.sub("", html)
    # surya discards every figure's content, including a Complex-Block's text. We do so only where there is no text.
    text = html_to_text(html)
    html = "" if _is_picture(label) and not text else html
    return Block(label=label, bbox=bbox, text=text, html=html, description=description)
