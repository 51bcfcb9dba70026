"""A minimal adapter for granite-docling. Only these checks use it."""

import re

from pagefleet.ocr.engines.served.adapter import ModelAdapter, ParsedPage, Prompt, Sampling
from pagefleet.schemas.results import Block

NAME = "granite-docling"


def fit(image):
    return image


def parse_page(reply, _width, _height):
    """One block whose html is the reply itself, so that replies can be compared byte for byte."""
    text = " ".join(re.sub(r"<[^>]*>?", " ", reply).split())
    block = Block(label="Text", bbox=None, text=text, html=reply)
    return ParsedPage([(block, slice(0, len(reply)))], recognised="<loc_" in reply)


def adapter(estimated_prompt_tokens=160):
    return ModelAdapter(
        dpi=150,
        fit=fit,
        image_tokens=lambda *_: estimated_prompt_tokens,
        page_prompt=Prompt("Convert this page to docling."),
        parse_page=parse_page,
        samplings=[Sampling(0.0, 0.1)],
    )
