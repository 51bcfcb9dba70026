"""API keys. Only a key's hash is stored, and looking that up compares nothing that an attacker can time."""

from lambdas.stores.table import Table
from pagefleet.deployment import api_key_item, new_api_key


class ApiKeys:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, name: str) -> str:
        secret = new_api_key()
        self._table.create({**api_key_item(secret), "name": name})
        return secret

    def name_of(self, secret: str) -> str | None:
        item = self._table.get(api_key_item(secret))
        return str(item["name"]) if item else None
