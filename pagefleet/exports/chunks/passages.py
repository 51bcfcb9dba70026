"""A document as headings, paragraphs and tables. A paragraph that runs over a page or a column is joined."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from pagefleet.exports.inputs import blocks_of
from pagefleet.exports.markdown import TableMarkdown, unescaped_parts
from pagefleet.schemas.chunks import ChunkSource
from pagefleet.schemas.results import MARGIN_LABELS, PICTURE_LABELS, Block, PageResult
from pagefleet.text.layout.hyphens import Dehyphenator, ends_in_broken_word

# These may be printed between the two halves of a paragraph.
_FLOATING_LABELS = {"Footnote", "Caption", "Table", "Stamp", *PICTURE_LABELS}
_SENTENCE_END = re.compile(r"""[.!?:…。！？؟।](?:[\s"'”’»)\]」』*⁰¹²³⁴-⁹]|<sup>[^<>]*</sup>)*\Z""")
_ITEM_MARKER = re.compile(r"[-–—•§]|\(?(\d{1,3}|[A-Za-z]|[ivxIVX]+)[.)]\s")
_LETTER = re.compile(r"[^\W\d_]")
# A shorter block with no full stop is more often an address, a date or a name than half a paragraph.
_MIN_PROSE_CHARACTERS = 100
_MAX_HEADING_CHARACTERS = 300
# Joining stops here, so that a document without full stops is not held in memory whole.
_MAX_PARAGRAPH_CHARACTERS = 50_000
_DEFAULT_LEVEL = 2


@dataclass(frozen=True)
class Origin:
    """The block that a passage's characters from `start` to `end` came from."""

    start: int
    end: int
    source: ChunkSource
    flagged: bool
    margins: tuple[str, ...] = ()


@dataclass(frozen=True)
class Passage:
    text: str
    label: str
    origins: tuple[Origin, ...]
    heading: tuple[int, str] | None = None
    """A heading's level and title."""
    header_length: int = 0
    """How many of a table's characters are its header. It is 0 for anything but a table."""

    @property
    def flagged(self) -> bool:
        return any(origin.flagged for origin in self.origins)


def passages_of(pages: Iterable[PageResult]) -> Iterator[Passage]:
    # An unfinished paragraph, and the floating passages that were printed after it.
    held: list[Passage] = []
    for page in pages:
        for passage in _on_page(page):
            if held and _continues(held[0], passage):
                held[0] = _joined(held[0], passage, page.text)
            elif held and _floats(passage) and page.page <= held[0].origins[-1].source.page + 1:
                held.append(passage)
            else:
                yield from held
                held = [passage]
            if not _is_unfinished(held[0]):
                yield from held
                held = []
        if page.status in ("truncated", "failed"):  # The rest of its last paragraph is missing.
            yield from held
            held = []
    yield from held


def _on_page(page: PageResult) -> Iterator[Passage]:
    blocks = blocks_of(page)
    has_body = any(block.text.strip() for block in blocks if block.label not in MARGIN_LABELS)
    margins = tuple(block.text for block in blocks if has_body and block.label in MARGIN_LABELS and block.text)
    for block in (block for block in blocks if not has_body or block.label not in MARGIN_LABELS):
        source = ChunkSource(page=page.page, block_id=block.id or None, bbox=block.bbox)
        for index, part in enumerate(unescaped_parts(block)):
            origin, margins = Origin(0, len(part), source, page.flagged, margins), ()
            header_length = part.header_length if isinstance(part, TableMarkdown) else 0
            heading = None if index or header_length else _heading(block, part)
            yield Passage(str(part), block.label, (origin,), heading, header_length)


def _heading(block: Block, markdown: str) -> tuple[int, str] | None:
    title = " ".join(block.text.split())
    if block.label != "SectionHeader" or not 0 < len(title) <= _MAX_HEADING_CHARACTERS:
        return None
    marks = re.match("#{1,6}(?= )", markdown)
    return len(marks[0]) if marks else _DEFAULT_LEVEL, title


def _is_paragraph(passage: Passage) -> bool:
    return passage.label == "Text" and not passage.header_length and bool(_LETTER.search(passage.text))


def _floats(passage: Passage) -> bool:
    """Text without letters is a column of line numbers, or a page number that was not labelled as one."""
    return passage.label in _FLOATING_LABELS or (passage.label == "Text" and not _LETTER.search(passage.text))


def _is_unfinished(passage: Passage) -> bool:
    is_open = _is_paragraph(passage) and not _SENTENCE_END.search(passage.text[-100:])
    return is_open and len(passage.text) < _MAX_PARAGRAPH_CHARACTERS


def _continues(first: Passage, second: Passage) -> bool:
    if not _is_paragraph(second) or _ITEM_MARKER.match(second.text):
        return False
    before, after = first.origins[-1].source, second.origins[0].source
    starts_in_lower_case = second.text.lstrip("*(“‘«\"' ")[:1].islower()
    if after.page == before.page:
        is_next_column = bool(before.bbox and after.bbox and after.bbox[0] >= before.bbox[2])
        return is_next_column and starts_in_lower_case and len(first.text) >= _MIN_PROSE_CHARACTERS
    is_prose = len(first.text) >= _MIN_PROSE_CHARACTERS and not second.text.isupper()
    return after.page == before.page + 1 and (starts_in_lower_case or is_prose or ends_in_broken_word(first.text))


def _joined(first: Passage, second: Passage, page_text: str) -> Passage:
    text = Dehyphenator([first.text, page_text]).join([first.text, second.text])
    start = len(text) - len(second.text)
    *earlier, last = first.origins
    origins = *earlier, replace(last, end=min(last.end, start)), replace(second.origins[0], start=start, end=len(text))
    return replace(first, text=text, origins=origins)
