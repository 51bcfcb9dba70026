"""Chunks for search and RAG. `passages` finds the document's structure, and `splitting` cuts what is too long."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pagefleet.errors import UsageError
from pagefleet.exports.chunks.passages import Passage, passages_of
from pagefleet.exports.chunks.splitting import split
from pagefleet.exports.inputs import ExportInput
from pagefleet.exports.json_lines import json_line
from pagefleet.schemas.chunks import DEFAULT_MAX_CHARACTERS, Chunk
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult, PageResult

_SEPARATOR = "\n\n"


def write_chunks(export: ExportInput, path: Path) -> Reason | None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json_line(chunk) for chunk in chunks_of(export.document, export.pages, DEFAULT_MAX_CHARACTERS))
    numbers = [page.page for page in export.document.pages if page.flagged and not page.text]
    message = f"Pages {format_ranges(numbers)} are flagged and have no text, so the chunks lack whatever they show."
    return Reason(code="pages_without_text", message=message) if numbers else None


def chunks_of(document: DocumentResult, pages: Iterable[PageResult], max_characters: int) -> Iterator[Chunk]:
    if isinstance(max_characters, bool) or not isinstance(max_characters, int) or max_characters < 1:
        raise UsageError("invalid_options", f"max_characters must be a whole number above 0, not {max_characters!r}.")
    path: dict[int, str] = {}
    for index, group in enumerate(_groups(passages_of(pages), max_characters)):
        for level, title in filter(None, (passage.heading for passage in group)):
            path = {outer: name for outer, name in path.items() if outer < level} | {level: title}
        origins = [origin for passage in group for origin in passage.origins]
        yield Chunk(
            id=f"{document.job_id}-{index}",
            name=document.name,
            metadata=document.metadata,
            text=_SEPARATOR.join(passage.text for passage in group),
            headings=list(path.values()),
            flagged=any(origin.flagged for origin in origins),
            sources=list({id(origin.source): origin.source for origin in origins}.values()),
            margins=[text for origin in origins for text in origin.margins],
        )


def _groups(passages: Iterable[Passage], limit: int) -> Iterator[list[Passage]]:
    """The passages of each chunk. A passage is cut only if no chunk could hold it, or to stay with its heading."""
    group: list[Passage] = []
    for passage in passages:
        fits = len(passage.text) <= _room(group, limit)
        follows_text = passage.heading is not None and not all(one.heading for one in group)
        # Flagged text is kept apart, so that a filter on `flagged` discards as little as it can.
        if group and (not fits or follows_text or group[-1].flagged != passage.flagged):
            kept = _introduction(group, passage, limit)
            yield from filter(None, [group[: len(group) - len(kept)]])
            group = kept
        for piece in split(passage, _room(group, limit), limit):
            if len(piece.text) > _room(group, limit):
                yield group
                group = []
            group.append(piece)
    yield from filter(None, [group])


def _introduction(group: list[Passage], passage: Passage, limit: int) -> list[Passage]:
    """The headings, and a table's caption, at the end of a group that belong with the next passage."""
    start = len(group) - (group[-1].label == "Caption" and passage.header_length > 0)
    while start and group[start - 1].heading:
        start -= 1
    return group[start:] if 2 * _room(group[start:], limit) > limit else []


def _room(group: list[Passage], limit: int) -> int:
    return limit - sum(len(passage.text) + len(_SEPARATOR) for passage in group)
