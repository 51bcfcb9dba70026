"""The input of an export's writer, and a page's blocks, lines and words with their bounding boxes."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pagefleet.documents.lambda_resources import LambdaResources
from pagefleet.documents.sandboxed import SandboxedDocument
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Block, DocumentResult, PageResult, TextLine
from pagefleet.text.layout.lines import enclose
from pagefleet.text.letters import is_right_to_left

SourceOpener = Callable[[], AbstractContextManager[SandboxedDocument]]


@dataclass(frozen=True)
class ExportInput:
    document: DocumentResult
    """Its pages are only page summaries. The full pages are in `pages`."""
    pages: PageSpool
    source: Callable[[], SandboxedDocument]
    """Opens the source file. Raises PagefleetError if it is not available."""
    resources: LambdaResources | None = None


def blocks_of(page: PageResult) -> list[Block]:
    """A page's text is exported even if its engine gave no blocks."""
    blocks = page.blocks or ([Block(label="Text", bbox=None, text=page.text, html="")] if page.text else [])
    return [_with_box_of_lines(block) if block.lines and not block.bbox else block for block in blocks]


def _with_box_of_lines(block: Block) -> Block:
    """Verification finds the lines of a model that gives no boxes."""
    return block.model_copy(update={"bbox": enclose([line.bbox for line in block.lines])})


def lines_of(block: Block) -> list[TextLine]:
    """If the engine gave no lines, the text's lines divide the block's box evenly. Without a box there are none."""
    if block.lines or block.bbox is None:
        return [line for line in block.lines if line.text.strip()]
    texts = [text for text in block.text.splitlines() if text.strip()]
    left, top, right, bottom = block.bbox
    edges = [top + (bottom - top) * index // max(1, len(texts)) for index in range(len(texts) + 1)]
    return [TextLine(text=text, bbox=(left, edges[index], right, edges[index + 1])) for index, text in enumerate(texts)]


def words_of(line: TextLine) -> list[TextLine]:
    """If the words' boxes are unknown, they divide the line's box in proportion to their lengths."""
    words = line.text.split()
    if len(line.words) == len(words):
        return [TextLine(text=word, bbox=box) for word, box in zip(words, line.words, strict=True)]
    left, top, right, bottom = line.bbox
    step = (right - left) / len(line.text)
    if is_right_to_left(line.text):
        left, step = right, -step
    spans = {word: sorted(left + round(edge * step) for edge in word.span()) for word in re.finditer(r"\S+", line.text)}
    return [TextLine(text=word[0], bbox=(start, top, end, bottom)) for word, (start, end) in spans.items()]


def has_text_without_box(page: PageResult) -> bool:
    return any(block.text and block.bbox is None for block in blocks_of(page))


def missing_boxes_note(numbers: list[int], consequence: str) -> Reason | None:
    message = f"The model gave no bounding boxes for text on pages {format_ranges(numbers)}, so {consequence}."
    return Reason(code="text_not_placed", message=message) if numbers else None
