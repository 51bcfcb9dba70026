"""DynamoDB's limits: the units a second of each partition key, and one transaction at a time on an item."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore.exceptions import ClientError

from benchmarks.aws_meter import Item, index_writes, item_size, read_units
from benchmarks.throughput import costs
from devstack.simulation.scheduler import Scheduler
from devstack.simulation.stack import MemoryStack


def written_keys(operation: str, given: Item) -> list[tuple[str, str]]:
    if operation == "transact_write_items":
        keys = [one["Update"]["Key"] for one in given["TransactItems"]]
    else:
        keys = [given.get("Key") or given["Item"]] if operation.startswith(("put", "update", "delete")) else []
    return [(key["pk"]["S"], key["sk"]["S"]) for key in keys]


class TableLimits:
    """A call over a partition's limit waits until it has room. No partition is ever split, and none saves up units."""

    def __init__(self, stack: MemoryStack, scheduler: Scheduler) -> None:
        self.waits, self.conflicts = Counter[str](), 0
        """How many calls waited, by the kind of their partition key, and how many writes met a transaction."""
        self._items, self._scheduler = stack.dynamodb.items, scheduler
        (table,) = stack.template.of_type("AWS::DynamoDB::Table").values()
        self._indexes = table["GlobalSecondaryIndexes"]
        self._free_at = defaultdict[tuple[str, str, int], float](float)
        self._in_transaction: set[tuple[str, str]] = set()

    @contextmanager
    def applied(self, operation: str, given: Item, answers: list[Any]) -> Iterator[None]:
        """Around a call, whose answer is put in `answers`. A write whose condition fails uses its units too."""
        keys, is_transaction = written_keys(operation, given), operation == "transact_write_items"
        if self._in_transaction.intersection(keys):
            self.conflicts += 1
            raise ClientError({"Error": {"Code": "TransactionConflictException"}}, operation)
        if is_transaction:
            self._in_transaction.update(keys)
            self._scheduler.sleep(costs.TRANSACTION_SECONDS - costs.CALL_SECONDS["dynamodb"])
            self._in_transaction.difference_update(keys)
        before = [self._items.get(key) for key in keys]
        try:
            yield
        finally:
            waits = [self._write(key, old, 1 + is_transaction) for key, old in zip(keys, before, strict=True)]
            if seconds := max(waits) if waits else self._read(given, answers[0]):
                self._scheduler.sleep(seconds)

    def _write(self, key: tuple[str, str], old: Item | None, times: int) -> float:
        new = self._items.get(key)
        units = times * max(1, math.ceil(item_size(new or old) / 1024))
        waits = [self._take(f"{key[0].partition('#')[0]} partition", key[0], units, costs.WRITE_UNITS)]
        for index in self._indexes if new is not old else ():
            if units := index_writes(index, old, new):
                name = index["KeySchema"][0]["AttributeName"]
                partition = (new or {}).get(name) or (old or {})[name]
                waits.append(self._take(f"{index['IndexName']} index", partition["S"], units, costs.WRITE_UNITS))
        return max(waits)

    def _read(self, given: Item, answer: Item) -> float:
        if "KeyConditionExpression" not in given:
            return 0  # One item a call, or a few, which is far from the limit.
        units = read_units(given, answer)
        partition = given["ExpressionAttributeValues"][given["KeyConditionExpression"].split()[2]]["S"]
        megabytes = units / (256 if given.get("ConsistentRead") else 128)
        return self._take("reads", partition, units, costs.READ_UNITS) + megabytes * costs.QUERY_SECONDS_A_MB

    def _take(self, kind: str, partition: str, units: float, limit: int) -> float:
        """Returns the wait. A second's units may be used at once."""
        key, now = (kind, partition, limit), self._scheduler.now
        self._free_at[key] = max(self._free_at[key], now - 1) + units / limit
        self.waits[kind] += self._free_at[key] > now
        return max(0, self._free_at[key] - now)
