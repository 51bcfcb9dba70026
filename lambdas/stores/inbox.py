"""How far the sweep has got in comparing the inbox with the jobs."""

from pydantic import BaseModel

from lambdas.stores.table import Table
from pagefleet.cloud.names import ITEM_VERSION

_KEY = {"pk": "inbox#", "sk": "round"}


class InboxScan(BaseModel):
    """One scan of the inbox's keys. It looks at the objects that were put from `since` to `until`."""

    since: float
    until: float
    after_key: str = ""
    first: float
    """The first scan's `since`. What the bucket held before the stack did is not ours to read."""
    looked_back_at: float


class InboxScans:
    def __init__(self, table: Table) -> None:
        self._table = table

    def current(self) -> InboxScan | None:
        item = self._table.get(_KEY)
        return InboxScan.model_validate_json(item["round"]) if item else None

    def save(self, current: InboxScan) -> None:
        expression = "SET #version = :version, #round = :round"
        self._table.update(_KEY, expression, version=ITEM_VERSION, round=current.model_dump_json())
