"""What the GPUs are estimated to have cost today, by UTC."""

from datetime import UTC, datetime

from lambdas.stores.table import Item, Table
from pagefleet.cloud.names import ITEM_VERSION


def _today() -> Item:
    return {"pk": f"spend#{datetime.now(UTC).date()}", "sk": "day"}


class Spend:
    def __init__(self, table: Table) -> None:
        self._table = table

    def today(self) -> float:
        return float((self._table.get(_today()) or {}).get("usd", 0))

    def add(self, usd: float) -> None:
        self._table.update(_today(), "SET #version = :version ADD #usd :usd", version=ITEM_VERSION, usd=usd)
