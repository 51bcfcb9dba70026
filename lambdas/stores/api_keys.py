"""API keys in the table."""

from lambdas.stores.table import Table
from pagefleet.cloud.api_keys import is_key_of, item_key, key_id, new_key


class ApiKeys:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, name: str) -> str:
        key, item = new_key(name)
        self._table.create(item)
        return key

    def name_of(self, key: str) -> str | None:
        """Read afresh for each request, so that a revoked key stops at once."""
        identifier = key_id(key)
        item = self._table.get(item_key(identifier)) if identifier else None
        return str(item["name"]) if item and is_key_of(key, item) else None
