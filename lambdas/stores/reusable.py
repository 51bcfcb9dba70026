"""For a key's file and settings, the job that has a complete result."""

from lambdas.stores.table import Item, Table
from pagefleet.cloud.names import ITEM_VERSION


class Reusable:
    def __init__(self, table: Table) -> None:
        self._table = table

    def find(self, reuse_id: str) -> str | None:
        item = self._table.get(_key(reuse_id))
        return item["job_id"] if item else None

    def note(self, reuse_id: str, job_id: str) -> None:
        self._table.update(_key(reuse_id), "SET #version = :version, #job_id = :job", version=ITEM_VERSION, job=job_id)

    def forget(self, reuse_id: str, job_id: str) -> None:
        if self.find(reuse_id) == job_id:
            self._table.delete(_key(reuse_id))


def _key(reuse_id: str) -> Item:
    return {"pk": f"reusable#{reuse_id}", "sk": "reusable"}
