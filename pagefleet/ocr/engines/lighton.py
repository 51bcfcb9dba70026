"""LightOnOCR 3 in its grounding mode. A block opens with `![label](x0,y0,x1,y1)`, and its content is Markdown."""

import re
from contextlib import AbstractAsyncContextManager
from html import escape

from PIL import Image

from pagefleet.config import ModelConfig
from pagefleet.ocr.engines.base import Engine, ServerTimeouts
from pagefleet.ocr.engines.served.adapter import ModelAdapter, ParsedPage, Prompt, Sampling, patch_tokens
from pagefleet.ocr.engines.served.divs import in_pixels
from pagefleet.ocr.engines.served.dollar_maths import with_formulas_marked
from pagefleet.ocr.engines.served.engine import open_served
from pagefleet.ocr.engines.served.markdown_replies import FORMULA_BODY, markdown_blocks
from pagefleet.ocr.pool import ProcessPool
from pagefleet.schemas.results import PICTURE_LABELS, Block
from pagefleet.text.markup import ends_inside_a_table, html_to_text

_LONGEST_SIDE, _PATCH_SIDE = 2048, 32
_MARKER = re.compile(r"!\[([A-Za-z_][\w-]{0,30})\+?\]\(([0-9,\s]{1,60})\)")
_UNFINISHED_MARKER = re.compile(r"(?:!\[[\w+-]{0,32}(?:\](?:\([0-9,\s]{0,60})?)?|(?<=\n)!)\Z")
_EMPTY_THINKING = re.compile(r"\s*(?:<think>\s*)?</think>")
_DELIMITED = re.compile(
    rf"(```.*?```|`[^`\n]+`|(?<!\\)\$\${FORMULA_BODY}\$\$|\\\[{FORMULA_BODY}\\\]|\\\({FORMULA_BODY}\\\))", re.DOTALL
)
_STYLING_TAG = re.compile(r"</?(?:span|small)(?:\s+[\w-]+=[^<>]*)?>")
_LINE_TAGS = re.compile(r"[ \t]*(?:</?(?:div|center)(?:\s+[\w-]+=[^<>]*)?>[ \t]*)+")
_LABELS = {
    **dict.fromkeys(("title", "section"), "SectionHeader"),
    **dict.fromkeys(("caption", "figure_title"), "Caption"),
    **dict.fromkeys(("footnote", "page_footnote"), "Footnote"),
    **dict.fromkeys(("header", "page_header"), "PageHeader"),
    **dict.fromkeys(("footer", "page_footer", "page_number"), "PageFooter"),
    **dict.fromkeys(("image", "header_image", "footer_image"), "Picture"),
    **dict.fromkeys(("chart", "figure"), "Figure"),
    "list": "ListGroup",
    "table": "Table",
    "formula": "Equation",
    "code": "Code",
}


def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AbstractAsyncContextManager[Engine]:
    return open_served(adapter(), model, pool, timeouts)


def adapter() -> ModelAdapter:
    return ModelAdapter(
        dpi=192,
        fit=fit,
        image_tokens=patch_tokens(_PATCH_SIDE, prompt_tokens=120),
        page_prompt=Prompt("grounding", template_options={"enable_thinking": False}),
        parse_page=_parse_page,
        # Its maker advises against greedy decoding.
        samplings=[Sampling(temperature, 1.0) for temperature in (0.1, 0.2, 0.4)],
    )


def fit(image: Image.Image) -> Image.Image:
    scale = min(1, _LONGEST_SIDE / max(image.size))
    size = max(_PATCH_SIDE, round(image.width * scale)), max(_PATCH_SIDE, round(image.height * scale))
    return image.resize(size, Image.Resampling.LANCZOS)


def _parse_page(reply: str, width: int, height: int) -> ParsedPage:
    whole = reply.rstrip().removesuffix("<|im_end|>")  # llama-server may return the end token as text.
    reply = _UNFINISHED_MARKER.sub("", whole)
    markers = list(_MARKER.finditer(reply))
    starts = [*(marker.start() for marker in markers), len(reply)]
    thinking = _EMPTY_THINKING.match(reply)
    page = ParsedPage(list(markdown_blocks(reply[: starts[0]], thinking.end() if thinking else 0)))
    page.malformed = bool(page.blocks) or reply != whole
    for marker, end in zip(markers, starts[1:], strict=True):
        name, content = marker[1].lower(), reply[marker.end() : end].strip()
        # A picture should hold only a description. This may be a printed table, or else invented data.
        is_doubtful_table = _LABELS.get(name) == "Picture" and "<table" in content
        block = _block("Table" if is_doubtful_table else _LABELS.get(name, "Text"), content)
        block.bbox = in_pixels([int(edge) for edge in re.findall("[0-9]+", marker[2])], width, height)
        if name == "page_number" and block.bbox and block.bbox[3] < height / 2:
            block.label = "PageHeader"
        page.blocks.append((block, slice(marker.start(), end)))
        page.recognised |= block.bbox is not None
        page.malformed |= block.bbox is None or is_doubtful_table or ends_inside_a_table(content)
    return page


def _block(label: str, content: str) -> Block:
    html = _html(label, content)
    if label in PICTURE_LABELS:  # It holds a description, or a chart's estimated data. Neither is printed.
        return Block(label=label, bbox=None, text="", html="", description=html_to_text(html) or None)
    return Block(label=label, bbox=None, text=html_to_text(html), html=html)


def _html(label: str, content: str) -> str:
    if label == "Code" and not content.startswith("```"):
        return f"<pre>{escape(content, quote=False)}</pre>"
    if label == "Equation" and content and not re.search(r"\$|(?<!\\)\\[(\[]", content):
        return f'<math display="block">{escape(content, quote=False)}</math>'
    parts = _DELIMITED.split(content)
    parts[::2] = [_plain_markdown(part, is_list=label == "ListGroup") for part in parts[::2]]
    html = "".join(block.html for block, _ in markdown_blocks("".join(parts), 0))
    is_only_signs = not html and re.fullmatch(r"[*_+\s-]+", content)
    return f"<p>{escape(content, quote=False)}</p>" if is_only_signs else html  # Such as a row of asterisks.


def _plain_markdown(markdown: str, *, is_list: bool) -> str:
    markdown = with_formulas_marked(_LINE_TAGS.sub("\n", _STYLING_TAG.sub("", markdown)))
    markdown = re.sub(r">[ \n]+(?=</?(?:t[rdh]|thead|tbody|tfoot)\b|</table)", ">", markdown)  # A blank line ends HTML.
    # Outside a list, this is a footnote's mark or a dialogue's dash, which Markdown would take for a bullet.
    return markdown if is_list else re.sub(r"(?m)^([*+-])(?= \S)", lambda sign: f"&#{ord(sign[1])};", markdown)
