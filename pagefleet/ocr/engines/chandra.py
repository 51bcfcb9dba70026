"""chandra 2. Its package supplies the prompt and the image resizing."""

import re
from contextlib import AbstractAsyncContextManager
from functools import partial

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
from pagefleet.ocr.engines.served.divs import in_pixels, parse_divs
from pagefleet.ocr.engines.served.engine import open_served
from pagefleet.ocr.engines.upstream import import_from, import_from_file, missing_part
from pagefleet.ocr.pool import ProcessPool
from pagefleet.schemas.results import PICTURE_LABELS, Block
from pagefleet.text.markup import html_to_text

_MIN_SIDE = 1024
_DIV = re.compile(r"<div\b([^<>]*)>(.*?)(?:</div>)?", re.DOTALL)
_BOX = re.compile(r"""\sdata-bbox=["']([-0-9 ]{7,40})["']""")
_LABEL = re.compile(r"""\sdata-label=["']([A-Za-z-]{1,40})["']""")
_RENAMED = {"Equation-Block": "Equation", "Code-Block": "Code", "Image": "Picture"}


def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AbstractAsyncContextManager[Engine]:
    return open_served(adapter(), model, pool, timeouts)


def adapter() -> ModelAdapter:
    if (prompt := import_from("chandra.prompts", "PROMPT_MAPPING").get("ocr_layout")) is None:
        raise missing_part("chandra", "the prompt 'ocr_layout'")
    return ModelAdapter(
        dpi=192,
        fit=fit,
        image_tokens=patch_tokens(32, prompt_tokens=800),
        page_prompt=Prompt(prompt),
        parse_page=_parse_page,
        samplings=(
            Sampling(0.0, 0.1),
            *(Sampling(temperature, 0.95) for temperature in (0.2, 0.4, 0.6, 0.8, 0.8, 0.8)),
        ),
        retried_faults=(*RETRIED_FAULTS, "error"),
    )


def fit(image: Image.Image) -> Image.Image:
    # Enlarge at most threefold, or a thin strip would grow without bound.
    if (scale := min(3, _MIN_SIDE / min(image.size))) > 1:
        image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)
    fitted: Image.Image = import_from_file("chandra", "model/util.py", "scale_to_fit")(image)
    return fitted


def _parse_page(reply: str, width: int, height: int) -> ParsedPage:
    """chandra's own parser is not used, since it turns an invalid box into a tiny one in the corner."""
    return parse_divs(reply, partial(_parse_div, width, height))


def _parse_div(width: int, height: int, markup: str) -> Block | None:
    div = _DIV.fullmatch(markup)
    box, named = (pattern.search(div[1]) if div else None for pattern in (_BOX, _LABEL))
    bbox = in_pixels([int(edge) for edge in re.findall("-?[0-9]+", box[1])], width, height) if box else None
    if not (div and bbox):
        return None
    label = _RENAMED.get(named[1], named[1].replace("-", "")) if named else "Text"
    html = re.sub(r"<[A-Za-z][^<>]*>", lambda tag: _BOX.sub("", tag[0]), div[2])
    if label not in (*PICTURE_LABELS, "BlankPage"):
        return Block(label=label, bbox=bbox, text=html_to_text(html), html=html)
    # chandra describes a picture in words of its own, which are not the page's text.
    alt = re.search(r"""<img\b[^<>]*\salt=(["'])(.*?)\1""", html, re.DOTALL)
    description = html_to_text(html) or (html_to_text(alt[2]) if alt else None)
    return Block(label=label, bbox=bbox, text="", html=html, description=description)
