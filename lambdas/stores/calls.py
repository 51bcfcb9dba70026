"""For each distinct call of Mistral's API, the last of its jobs that can no longer answer it."""

from lambdas.stores.table import Item, Table
from pagefleet.deployment import ITEM_VERSION


class Calls:
    def __init__(self, table: Table) -> None:
        self._table = table

    def last_stale_job(self, call_id: str) -> str:
        return str((self._table.get(_key(call_id)) or {}).get("job_id", ""))

    def note_stale_job(self, call_id: str, job_id: str) -> None:
        self._table.update(_key(call_id), "SET #version = :version, #job_id = :job", version=ITEM_VERSION, job=job_id)


def _key(call_id: str) -> Item:
    return {"pk": f"call#{call_id}", "sk": "call"}
