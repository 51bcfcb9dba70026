"""API keys. Only a key's hash is stored, and looking that up compares nothing that an attacker can time."""

import hashlib
import secrets

from lambdas.stores.table import Item, Table


def _key(secret: str) -> Item:
    return {"pk": f"key#{hashlib.sha256(secret.encode(errors='replace')).hexdigest()}", "sk": "key"}


class ApiKeys:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, name: str) -> str:
        secret = f"pf_{secrets.token_hex(24)}"
        self._table.create({**_key(secret), "name": name})
        return secret

    def name_of(self, secret: str) -> str | None:
        item = self._table.get(_key(secret))
        return str(item["name"]) if item else None
