"""Erasures in the table. The sweep watches each until it is done."""

import time
from collections.abc import Iterator

from lambdas.model.erasure import Erasure
from lambdas.stores.table import Item, Table, id_in, set_each
from pagefleet.cloud.names import ITEM_VERSION, WATCHED_INDEX

_WATCHED = "erasures"
_KEPT_SECONDS = 30 * 86_400


class Erasures:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, erasure: Erasure, *together_with: Item) -> bool:
        """False if it is there already, or if the condition of another change does not hold."""
        fields = {"version": ITEM_VERSION, "erasure": erasure.model_dump_json()}
        fields |= {"watched": _WATCHED, "check_at": int(erasure.requested_at)}
        change = self._table.change(_key(erasure.id), set_each(fields), "attribute_not_exists(pk)", **fields)
        return self._table.update_together(change, *together_with)

    def get(self, erasure_id: str) -> Erasure | None:
        item = self._table.get(_key(erasure_id))
        return Erasure.model_validate_json(item["erasure"]) if item else None

    def save(self, erasure: Erasure) -> None:
        """One that is done keeps its counts, and no longer says what it was of."""
        if erasure.stage != "done":
            self._table.update(_key(erasure.id), "SET #erasure = :erasure", erasure=erasure.model_dump_json())
            return
        self._table.update(
            _key(erasure.id),
            "SET #erasure = :erasure, #expires_at = :expiry REMOVE #watched, #check_at",
            erasure=erasure.model_dump_json(exclude={"name", "sha256", "batch_id"}),
            expiry=int(time.time()) + _KEPT_SECONDS,
        )

    def unfinished(self) -> Iterator[str]:
        """Oldest first."""
        return map(id_in, self._table.query("watched = :watched", {":watched": _WATCHED}, IndexName=WATCHED_INDEX))


def _key(erasure_id: str) -> Item:
    return {"pk": f"erasure#{erasure_id}", "sk": "erasure"}
