"""A table with one row for each page of many results, as Parquet or as JSON Lines."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from pagefleet.errors import UsageError
from pagefleet.exports.markdown import page_markdown
from pagefleet.schemas.results import DocumentResult, PageResult, risk_of

if TYPE_CHECKING:
    import pyarrow

TableWriter = Callable[[Iterable[str], Path], None]
"""Takes the rows as lines of JSON."""
_ROW_GROUP_CHARACTERS = 16 * 2**20


class Row(BaseModel):
    name: str
    page: int
    status: str
    flagged: bool
    risk: float
    reasons: list[str]
    text: str
    markdown: str | None
    model: str
    verification: str | None
    sha256: str | None
    metadata: dict[str, str]
    source: str | None
    result: str
    job_id: str
    revision: int
    page_count: int | None
    schema_version: int = 1


def row_of(document: DocumentResult, page: PageResult, address: str, with_markdown: bool) -> Row:
    return Row(
        **{name: getattr(document, name) for name in ("name", "sha256", "source", "job_id", "revision", "page_count")},
        **{name: getattr(page, name) for name in ("page", "status", "flagged", "text", "model")},
        risk=risk_of(page),
        reasons=list(dict.fromkeys(reason.code for reason in page.reasons)),
        markdown=page_markdown(page) if with_markdown else None,
        verification=page.verification.mode if page.verification else None,
        metadata=document.metadata,
        result=address,
    )


def writer_for(path: Path) -> TableWriter:
    if path.suffix.lower() not in _WRITERS:
        raise UsageError("invalid_options", f"--out must name a file that ends in .parquet or .jsonl, not {path}.")
    return _WRITERS[path.suffix.lower()]


def _write_json_lines(rows: Iterable[str], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(rows)


def _write_parquet(rows: Iterable[str], path: Path) -> None:
    try:
        import pyarrow.parquet
    except ImportError:
        message = 'Parquet needs pyarrow: pip install ".[dataset]". A file that ends in .jsonl does not.'
        raise UsageError("invalid_options", message) from None
    schema = _parquet_schema()
    # Each row group's statistics stay in memory until the end, and those of whole pages of text are of no use.
    filtered = [name for name in schema.names if name not in ("text", "markdown")]
    with (
        path.open("wb") as file,
        pyarrow.parquet.ParquetWriter(file, schema, compression="zstd", write_statistics=filtered) as writer,
    ):
        for group in _row_groups(rows):
            writer.write_table(pyarrow.Table.from_pylist(list(map(json.loads, group)), schema))


def _parquet_schema() -> "pyarrow.Schema":
    """Declared, since a column that is null or empty all through one row group would otherwise have no type."""
    import pyarrow

    text = pyarrow.string()
    types = {
        **dict.fromkeys((str, str | None), text),
        **dict.fromkeys((int, int | None), pyarrow.int64()),
        float: pyarrow.float64(),
        bool: pyarrow.bool_(),
        list[str]: pyarrow.list_(text),
        dict[str, str]: pyarrow.map_(text, text),
    }
    return pyarrow.schema({name: types[field.annotation] for name, field in Row.model_fields.items()})


def _row_groups(rows: Iterable[str]) -> Iterator[list[str]]:
    group, size = list[str](), 0
    for row in rows:
        group.append(row)
        if (size := size + len(row)) >= _ROW_GROUP_CHARACTERS:
            yield group
            group, size = [], 0
    yield from filter(None, [group])


_WRITERS: dict[str, TableWriter] = {".parquet": _write_parquet, ".jsonl": _write_json_lines}
