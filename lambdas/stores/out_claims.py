"""Claims on output prefixes. Each batch with an `out` of its own has one, which names its owner."""

import time
from dataclasses import dataclass

from lambdas.model.batch import Batch
from lambdas.model.ids import derived_id
from lambdas.stores.table import Item, Table
from pagefleet.cloud.names import ITEM_VERSION

_REVISION = "revision"
_ADOPTED_KEY = {"pk": "out#", "sk": "adopted"}
_SET_CLAIM = "SET #version = :version, #owner = :owner, #out = :out REMOVE #expires_at"


@dataclass(frozen=True)
class Claim:
    batch_id: str
    owner: str
    out: str


class OutClaims:
    def __init__(self, table: Table) -> None:
        self._table = table

    def revision(self, out: str) -> int:
        """It counts the claims that were added under the same top-level folder."""
        return int((self._table.get(_key(out, _REVISION)) or {}).get(_REVISION, 0))

    def overlapping(self, out: str) -> list[Claim]:
        """The claims on that prefix, inside it and around it."""
        values = {":folder": _key(out, "")["pk"], ":claims": "batch#"}
        items = self._table.query("pk = :folder AND begins_with(sk, :claims)", values, ConsistentRead=True)
        return [
            Claim(item["sk"].removeprefix("batch#"), item["owner"], item["out"])
            for item in items
            # DynamoDB may take days to remove an expired item.
            if item.get("expires_at", float("inf")) > time.time()
            and (item["out"].startswith(out) or out.startswith(item["out"]))
        ]

    def add(self, claim: Claim, revision: int) -> bool:
        """False if another claim was added since that revision was read."""
        is_unchanged = "attribute_not_exists(#revision) OR #revision = :seen"
        count = self._table.change(
            _key(claim.out, _REVISION),
            "SET #version = :version, #revision = :following",
            is_unchanged,
            version=ITEM_VERSION,
            seen=revision,
            following=revision + 1,
        )
        key, values = _key(claim.out, f"batch#{claim.batch_id}"), {"owner": claim.owner, "out": claim.out}
        return self._table.update_together(count, self._table.change(key, _SET_CLAIM, version=ITEM_VERSION, **values))

    def release(self, batch: Batch, at: float) -> None:
        key = _key(batch.out, f"batch#{batch.id}")
        self._table.update(key, "SET #expires_at = :at", "attribute_exists(pk)", at=int(at) + 1)

    def adopt(self, batch: Batch) -> None:
        """For a batch of the first release, which has written to its prefix whoever else did."""
        key = _key(batch.out, f"batch#{batch.id}")
        self._table.create(key | {"owner": batch.owner, "out": batch.out})

    def adopted_owners(self) -> set[str]:
        """The key names all of whose batches have their claims."""
        return set((self._table.get(_ADOPTED_KEY) or {}).get("owners", ()))

    def mark_adopted(self, owner: str) -> None:
        expression = "SET #version = :version ADD #owners :owner"
        self._table.update(_ADOPTED_KEY, expression, version=ITEM_VERSION, owner={owner})


def _key(out: str, part: str) -> Item:
    """Prefixes can overlap only within one top-level folder, so that is the partition."""
    return {"pk": f"out#{derived_id(out.partition('/')[0])}", "sk": part}
