"""The queue of flagged pages, worst first. It is only an index of the archive, kept on disk for a quick restart."""

import sqlite3
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pagefleet.exports.report.records import FlaggedPage

FORMAT_VERSION = 1
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS documents (id PRIMARY KEY, name, stamp, problem) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS problems ON documents (name) WHERE problem IS NOT NULL;
CREATE TABLE IF NOT EXISTS pages (
    rank, name, document, page, status, risk, codes, done, folded_name, PRIMARY KEY (rank, name, document, page)
) WITHOUT ROWID;
CREATE UNIQUE INDEX IF NOT EXISTS by_document ON pages (document, page);
CREATE INDEX IF NOT EXISTS for_counting ON pages (codes, done, folded_name);
"""
_ORDER = "rank, name, document, page"
_MAX_PROBLEMS_LISTED = 50
Position = tuple[int, str, str, int]


class Row(NamedTuple):
    rank: int
    name: str
    document: str
    page: int
    status: str
    risk: float
    codes: str
    """Its reason codes, with a space before and after each."""
    done: bool


@dataclass(frozen=True)
class Entry:
    """What the queue knows of a document."""

    name: str
    flagged: list[FlaggedPage] = field(default_factory=list)
    reviewed: list[FlaggedPage] = field(default_factory=list)
    problem: str | None = None
    """Why it has no pages to review, though it is not complete."""


@dataclass(frozen=True)
class Filter:
    name: str = ""
    reason: str = ""
    done: bool = False


@dataclass(frozen=True)
class Progress:
    left: int
    done: int
    reasons: dict[str, int]
    """How many pages the filter would list with each reason, most first."""


class Queue:
    """Threads may share it."""

    def __init__(self, file: Path | str = ":memory:") -> None:
        self._database, self._lock = sqlite3.connect(file, timeout=30, check_same_thread=False), threading.Lock()
        try:
            self._database.executescript(_SCHEMA)
        except sqlite3.Error:
            self._database.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def stamps(self) -> dict[str, str]:
        """Each document's stamp, which changes whenever its result does."""
        with self._transaction() as database:
            return dict(database.execute("SELECT id, stamp FROM documents"))

    def put(self, document: str, stamp: str, entry: Entry) -> bool:
        """Returns whether its pages changed. A page that is no longer flagged stays in the queue, as done."""
        with self._transaction() as database:
            rows = database.execute(
                f"SELECT {', '.join(Row._fields)} FROM pages WHERE document = ?", (document,)
            ).fetchall()
            before = {row.page: row for row in map(Row._make, rows)}
            now = {page.page: _row(document, page, done=True) for page in entry.reviewed}
            now |= {} if entry.problem else {number: row._replace(done=True) for number, row in before.items()}
            now |= {page.page: _row(document, page, done=False) for page in entry.flagged}
            fields = document, entry.name, stamp, entry.problem
            database.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?)", fields)
            if now != before:
                database.execute("DELETE FROM pages WHERE document = ?", (document,))
                _insert(database, now.values())
            return now != before

    def put_page(self, document: str, page: FlaggedPage, *, done: bool, add: bool) -> None:
        """Records a page as it was just seen. Without `add`, only a page that is already queued is changed."""
        with self._transaction() as database:
            if add:
                _insert(database, [_row(document, page, done=done)])
            else:
                database.execute(
                    "UPDATE pages SET done = ? WHERE document = ? AND page = ?", (done, document, page.page)
                )

    def document_with(self, name: str, number: int) -> str | None:
        """Of several documents with this name, the one whose page is worst."""
        query = f"SELECT document FROM pages WHERE name = ? AND page = ? ORDER BY done, {_ORDER} LIMIT 1"
        with self._transaction() as database:
            return next((str(document) for (document,) in database.execute(query, (name, number))), None)

    def remove(self, documents: Iterable[str]) -> None:
        with self._transaction() as database:
            for document in documents:
                database.execute("DELETE FROM pages WHERE document = ?", (document,))
                database.execute("DELETE FROM documents WHERE id = ?", (document,))

    def remove_pages(self, document: str) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM pages WHERE document = ?", (document,))

    def rows(self, wanted: Filter, after: Position | None, limit: int) -> list[Row]:
        query = f"""SELECT {", ".join(Row._fields)} FROM pages WHERE ({_ORDER}) > (?, ?, ?, ?)
            AND done = ? AND instr(codes, ?) AND instr(folded_name, ?) ORDER BY {_ORDER} LIMIT ?"""
        values = *(after or (-1, "", "", 0)), wanted.done, _codes(wanted.reason.split()), _folded(wanted.name), limit
        with self._transaction() as database:
            return [*map(Row._make, database.execute(query, values))]

    def progress(self, wanted: Filter) -> Progress:
        query = "SELECT codes, done, count(*) FROM pages WHERE instr(folded_name, ?) GROUP BY codes, done"
        with self._transaction() as database:
            groups = database.execute(query, (_folded(wanted.name),)).fetchall()
        totals, reasons = Counter[bool](), Counter[str]()
        for codes, done, count in groups:
            totals[done] += count * (_codes(wanted.reason.split()) in codes)
            reasons.update(dict.fromkeys(codes.split(), count * (done == wanted.done)))
        return Progress(totals[False], totals[True], dict((+reasons).most_common()))

    def problems(self) -> tuple[int, list[Any]]:
        """How many documents have one, and the names and problems of the first."""
        having = "FROM documents WHERE problem IS NOT NULL"
        with self._transaction() as database:
            (count,) = database.execute(f"SELECT count(*) {having}").fetchone()
            first = database.execute(f"SELECT name, problem {having} ORDER BY name LIMIT {_MAX_PROBLEMS_LISTED}")
            return count, first.fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database


def _row(document: str, page: FlaggedPage, *, done: bool) -> Row:
    return Row(page.rank, page.name, document, page.page, page.status, page.risk, _codes(page.reasons), done)


def _insert(database: sqlite3.Connection, rows: Iterable[Row]) -> None:
    values = ((*row, _folded(row.name)) for row in rows)
    database.executemany("INSERT OR REPLACE INTO pages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)


def _codes(codes: Iterable[str]) -> str:
    return " " + "".join(f"{code} " for code in codes)


def _folded(name: str) -> str:
    """A name is found whatever its case and accents."""
    decomposed = unicodedata.normalize("NFKD", name.strip().casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))
