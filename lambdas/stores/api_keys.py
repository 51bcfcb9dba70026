"""API keys in the table."""

from lambdas.model.access import Caller
from lambdas.stores.table import Table
from pagefleet.cloud.api_keys import LISTED_FOR, Role, is_key_of, item_key, key_id, new_key, role_in
from pagefleet.cloud.names import BY_OWNER_INDEX


class ApiKeys:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, name: str, role: Role = Role.FULL, holder: str | None = None) -> str:
        key, item = new_key(name, role, holder)
        self._table.create(item)
        return key

    def caller_with(self, key: str) -> Caller | None:
        """Read afresh for each request, so that a revoked key stops at once."""
        identifier = key_id(key)
        item = self._table.get(item_key(identifier)) if identifier else None
        if not (item and is_key_of(key, item)):
            return None
        return Caller(owner=item["name"], role=role_in(item), holder=item.get("holder") or item["name"])

    def names(self) -> set[str]:
        items = self._table.query("listed_for = :keys", {":keys": LISTED_FOR}, IndexName=BY_OWNER_INDEX)
        return {item["listed_at"].partition(" ")[0] for item in items}
