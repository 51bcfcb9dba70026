"""Reuse records: for an API key, a file and a fingerprint, the job that has a complete result."""

from hashlib import sha256

from lambdas.stores.table import Item, Table, id_in
from pagefleet.cloud.names import ITEM_VERSION
from pagefleet.schemas.fingerprint import fingerprint, version_1_fingerprint
from pagefleet.schemas.results import Settings


class Reusable:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._successors: dict[str, str] = {}

    def find(self, reuse_id: str) -> str | None:
        item = self._table.get(_key(reuse_id))
        return item["job_id"] if item else None

    def find_each(self, reuse_ids: list[str]) -> list[str]:
        """In the order of the records that exist."""
        found = {id_in(item): item["job_id"] for item in self._table.get_many(list(map(_key, reuse_ids)))}
        return [found[one] for one in reuse_ids if one in found]

    def note(self, reuse_id: str, job_id: str) -> None:
        self._table.update(_key(reuse_id), "SET #version = :version, #job_id = :job", version=ITEM_VERSION, job=job_id)

    def forget(self, reuse_id: str, job_id: str) -> None:
        if self.find(reuse_id) == job_id:
            self._table.delete(_key(reuse_id))

    def accepted_fingerprints(self, settings: Settings) -> list[str]:
        """The fingerprints under which finished work counts for these settings, the current one first.

        Version 1 did not record the server, the image or docTR's weights. Its work is attributed to those that the
        deployment first uses after the upgrade, so that it is not billed again but a later change is still noticed.
        """
        current, old = fingerprint(settings), version_1_fingerprint(settings)
        return [current, old] if current != old and self._successor(old, current) == current else [current]

    def _successor(self, old: str, current: str) -> str:
        """The first fingerprint that was seen in place of a version 1 one. It never changes, so it is cached."""
        if old not in self._successors:
            key = {"pk": f"fingerprint#{sha256(old.encode()).hexdigest()}", "sk": "fingerprint"}
            keep_first = "SET #version = :version, #successor = if_not_exists(#successor, :current)"
            item = self._table.update(key, keep_first, version=ITEM_VERSION, current=current)
            assert item
            self._successors[old] = item["successor"]
        return self._successors[old]


def _key(reuse_id: str) -> Item:
    return {"pk": f"reusable#{reuse_id}", "sk": "reusable"}
