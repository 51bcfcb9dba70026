"""Batches: what their owner wants, how far each has got, and a ledger of their files."""

import hashlib
from collections.abc import Iterator
from itertools import islice

from lambdas.model.batch import Batch, Entry, Progress
from lambdas.model.job import now_as_text
from lambdas.stores.table import Item, Table, id_in, set_each
from pagefleet.cloud.names import BY_OWNER_INDEX, ITEM_VERSION, WATCHED_INDEX

_WATCHED = "batches"


def _key(batch_id: str, part: str = "batch") -> Item:
    return {"pk": f"batch#{batch_id}", "sk": part}


def _entry_key(ledger: str, name: str) -> Item:
    # A sort key holds 1,024 bytes, as an S3 key does, so the longest names end in a hash.
    short = name.encode()[:900].decode(errors="ignore")
    return _key(f"{ledger}#files", f"/{short}" + ("" if short == name else hashlib.sha256(name.encode()).hexdigest()))


class Batches:
    def __init__(self, table: Table) -> None:
        self._table = table

    def get(self, batch_id: str) -> Batch | None:
        item = self._table.get(_key(batch_id))
        return Batch.model_validate(item) if item else None

    def begin(self, batch: Batch) -> None:
        """Does nothing if this run, or a later one, has already begun."""
        fields = batch.model_dump(round_trip=True) | {"version": ITEM_VERSION, "watched": _WATCHED, "check_at": 0}
        fields |= {"listed_for": f"{_WATCHED}#{batch.owner}", "listed_at": f"{batch.started_at:020.6f}"}
        self._table.update(_key(batch.id), set_each(fields), "attribute_not_exists(pk) OR #run < :run", **fields)

    def change(self, batch: Batch, **fields: object) -> None:
        self._table.update(_key(batch.id), set_each(fields), "#run = :run", run=batch.run, **fields)

    def mark_finished(self, batch: Batch) -> None:
        self.change(batch, finished=True, event_due_since=now_as_text())

    def mark_event_published(self, batch: Batch) -> None:
        self._table.update(_key(batch.id), "REMOVE #event_due_since, #watched, #check_at", "#run = :run", run=batch.run)

    def add_spend(self, batch_id: str, usd: float) -> None:
        self._table.update(_key(batch_id), "ADD #spent_usd :usd", "attribute_exists(pk)", usd=usd)

    def watched(self) -> Iterator[str]:
        """Those that are unfinished, or have an event to publish."""
        return map(id_in, self._table.query("watched = :watched", {":watched": _WATCHED}, IndexName=WATCHED_INDEX))

    def newest_first(self, owner: str, limit: int) -> list[Batch]:
        values = {":owner": f"{_WATCHED}#{owner}"}
        items = self._table.query("listed_for = :owner", values, IndexName=BY_OWNER_INDEX, ScanIndexForward=False)
        return [batch for item in islice(items, limit) if (batch := self.get(id_in(item)))]

    def progress(self, batch: Batch) -> Progress:
        item = self._table.get(_key(batch.id, "progress"))
        return Progress.model_validate_json(item["progress"] if item and item["run"] == batch.run else "{}")

    def save_progress(self, batch: Batch, progress: Progress) -> None:
        values = {"version": ITEM_VERSION, "run": batch.run, "progress": progress.model_dump_json()}
        self._table.update(
            _key(batch.id, "progress"), "SET #version = :version, #run = :run, #progress = :progress", None, **values
        )

    def entry(self, batch: Batch, name: str) -> Entry | None:
        item = self._table.get(_entry_key(batch.ledger, name))
        return Entry.model_validate_json(item["entry"]) if item else None

    def save_entry(self, batch: Batch, entry: Entry) -> None:
        values = {"version": ITEM_VERSION, "entry": entry.model_dump_json(exclude_defaults=True)}
        self._table.update(
            _entry_key(batch.ledger, entry.record.name), "SET #version = :version, #entry = :entry", None, **values
        )

    def entries(self, batch: Batch, after_name: str | None, limit: int) -> list[Entry]:
        return list(islice(self.stream_entries(batch, after_name, limit), limit))

    def stream_entries(self, batch: Batch, after_name: str | None, page_size: int) -> Iterator[Entry]:
        """In the order of their names. No more than one reply, of at most 1 MB, is held at a time."""
        start = _entry_key(batch.ledger, after_name or "")
        values = {":ledger": start["pk"], ":start": start["sk"] + ("" if after_name is None else "\x00")}
        options = {"ConsistentRead": True, "PaginationConfig": {"PageSize": page_size}}
        items = self._table.query("pk = :ledger AND sk >= :start", values, **options)
        return (Entry.model_validate_json(item["entry"]) for item in items)
