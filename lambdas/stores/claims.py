"""Short-lived records by which jobs of the same file, or of the same inbox key, find each other."""

import time

from lambdas.stores.table import Item, Table
from pagefleet.cloud.names import ITEM_VERSION

_RENEW = "SET #version = :version, #expires_at = :expiry"


class Claims:
    def __init__(self, table: Table, days: int) -> None:
        self._table, self._seconds = table, days * 86_400

    def reader(self, claim_id: str, job_id: str) -> str:
        """The job that is to read the file: this one, unless another was first."""
        item = self._update(claim_id, ", #reader = if_not_exists(#reader, :job)", None, job=job_id)
        assert item
        return str(item["reader"])

    def take_over(self, claim_id: str, job_id: str, reader: str) -> bool:
        """False if a third job has taken over first."""
        return bool(self._update(claim_id, ", #reader = :job", "#reader = :reader", job=job_id, reader=reader))

    def add_upload(self, key_id: str, job_id: str) -> set[str]:
        """Returns the jobs of that inbox key which may still be running."""
        item = self._update(key_id, " ADD #jobs :job", None, job={job_id})
        assert item
        return set(item["jobs"])

    def keep_uploads(self, key_id: str, seen: set[str], kept: set[str]) -> None:
        """Does nothing if another was added meanwhile."""
        self._update(key_id, ", #jobs = :kept", "#jobs = :seen", seen=seen, kept=kept)

    def _update(self, claim_id: str, change: str, condition: str | None, **values: object) -> Item | None:
        key, expiry = {"pk": f"claim#{claim_id}", "sk": "claim"}, int(time.time()) + self._seconds
        return self._table.update(key, _RENEW + change, condition, version=ITEM_VERSION, expiry=expiry, **values)
