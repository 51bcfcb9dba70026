"""DynamoDB in memory: one table and its indexes, which may lag behind it."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

from boto3.dynamodb.types import TypeDeserializer, TypeSerializer
from botocore.exceptions import ClientError

from devstack.simulation.faults import Faults
from devstack.template import Properties

Item = dict[str, Any]
ItemId = tuple[str, str]

_COMPARE = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">=": operator.ge}
_plain, _typed = TypeDeserializer().deserialize, TypeSerializer().serialize


class ConditionFailedError(ClientError):
    def __init__(self) -> None:
        reasons = [{"Code": "ConditionalCheckFailed"}]
        response: Any = {"Error": {"Code": "ConditionalCheckFailedException"}, "CancellationReasons": reasons}
        super().__init__(response, "")


@cache
def _condition(text: str) -> Callable[[Item, Item], bool]:
    """Compile a condition expression to a function of the item and the expression's values."""
    for pattern, python in (
        (r"attribute_exists\(#?(\w+)\)", r"('\1' in item)"),
        (r"attribute_not_exists\(#?(\w+)\)", r"('\1' not in item)"),
        (r"begins_with\((\w+), (:\w+)\)", r"item['\1']['S'].startswith(values['\2']['S'])"),
        (r"#(\w+) IN \(([^)]*)\)", r"(item.get('\1') in [values[name] for name in '\2'.split(', ')])"),
        (r"#?(\w+) (=|<=|>=|<) (:\w+)", r"compare(item.get('\1'), '\2', values['\3'])"),
        (" AND ", " and "),
        (" OR ", " or "),
    ):
        text = re.sub(pattern, python, text)
    holds: Callable[[Item, Item], bool] = eval(f"lambda item, values: {text}", {"compare": _compare})
    return holds


def _compare(attribute: Any, sign: str, value: Any) -> bool:
    return attribute is not None and bool(_COMPARE[sign](_plain(attribute), _plain(value)))


@cache
def _clauses(expression: str) -> list[tuple[str, str, bool, str]]:
    """Each clause of an update: its action, its attribute, whether it has if_not_exists, and its operand."""
    return [
        (action, name, bool(if_missing), operand)
        for action, clauses in re.findall(r"(SET|REMOVE|ADD) (.*?)(?= SET | REMOVE | ADD |$)", expression)
        for name, if_missing, operand in re.findall(r"#(\w+)(?: = | )?(if_not_exists\(#\w+, )?([:#]\w+)?", clauses)
    ]


def _updated(item: Item, expression: str, values: Item) -> Item:
    item = dict(item)
    for action, name, if_missing, operand in _clauses(expression):
        if action == "REMOVE":
            item.pop(name, None)
        elif action == "ADD" and name in item:
            old, more = _plain(item[name]), _plain(values[operand])
            item[name] = _typed(old | more if isinstance(old, set) else old + more)
        elif not (if_missing and name in item):
            item[name] = item[operand[1:]] if operand.startswith("#") else values[operand]
    return item


def _with_attribute_names(change: dict[str, Any]) -> dict[str, Any]:
    """Each placeholder in the expressions becomes `#` and the name of the attribute that it stands for."""
    names = change.get("ExpressionAttributeNames", {})
    return change | {
        part: re.sub(r"#\w+", lambda word: f"#{names[word[0]]}", change[part])
        for part in ("UpdateExpression", "ConditionExpression")
        if part in change
    }


class Dynamodb:
    exceptions = SimpleNamespace(ConditionalCheckFailedException=ConditionFailedError)

    def __init__(self, table: Properties, faults: Faults) -> None:
        schemas = {one["IndexName"]: one for one in table["GlobalSecondaryIndexes"]} | {None: table}
        self._keys = {name: [part["AttributeName"] for part in one["KeySchema"]] for name, one in schemas.items()}
        self._partitions = {name: defaultdict[str, dict[ItemId, Item]](dict) for name in schemas}
        self._faults = faults
        self._last_answers: dict[tuple[str, str, str], list[Item]] = {}
        """What each query of an index last found, which is what a lagging index returns."""
        self.items: dict[ItemId, Item] = {}

    def get_item(self, Key: Item, **_: object) -> dict[str, Any]:
        return {"Item": self.items.get(_id(Key))}

    def batch_get_item(self, RequestItems: dict[str, Any]) -> dict[str, Any]:
        ((table, wanted),) = RequestItems.items()
        ids = list(map(_id, wanted["Keys"]))
        assert 1 <= len(set(ids)) == len(ids) <= 100, "DynamoDB rejects a repeated key, and more than 100"
        served = 1 if len(ids) > 1 and self._faults.is_throttled() else len(ids)
        left = {table: wanted | {"Keys": wanted["Keys"][served:]}} if served < len(ids) else {}
        found = [self.items[one] for one in reversed(ids[:served]) if one in self.items]
        return {"Responses": {table: found}, "UnprocessedKeys": left}

    def put_item(self, Item: Item, ConditionExpression: str, **_: object) -> None:
        if not _condition(ConditionExpression)(self.items.get(_id(Item), {}), {}):
            raise ConditionFailedError
        self._store(_id(Item), Item)

    def delete_item(self, Key: Item, **_: object) -> None:
        self._store(_id(Key), None)

    def update_item(self, **change: Any) -> dict[str, Item]:
        key, item = self._changed(**_with_attribute_names(change))
        self._store(key, item)
        return {"Attributes": item}

    def transact_write_items(self, TransactItems: list[dict[str, Any]]) -> None:
        ids = {_id(one["Update"]["Key"]) for one in TransactItems}
        assert 1 <= len(ids) == len(TransactItems) <= 100, "DynamoDB rejects a repeated item, and more than 100"
        for key, item in [self._changed(**_with_attribute_names(one["Update"])) for one in TransactItems]:
            self._store(key, item)

    def query(
        self,
        KeyConditionExpression: str,
        ExpressionAttributeValues: Item,
        IndexName: str | None = None,
        ScanIndexForward: bool = True,
        **_: object,
    ) -> dict[str, Any]:
        values, (_, sort_key) = ExpressionAttributeValues, self._keys[IndexName]
        partition = values[KeyConditionExpression.split()[2]]["S"]
        holds = _condition(KeyConditionExpression)
        items = [item for item in self._partitions[IndexName][partition].values() if holds(item, values)]
        items.sort(key=lambda item: _plain(item[sort_key]), reverse=not ScanIndexForward)
        if IndexName:
            asked = (IndexName, partition, KeyConditionExpression)
            earlier, self._last_answers[asked] = self._last_answers.get(asked, []), items
            items = earlier if self._faults.index_lags() else items
        return {"Items": items, "Count": len(items)}

    def _changed(
        self,
        Key: Item,
        UpdateExpression: str,
        ConditionExpression: str | None = None,
        ExpressionAttributeValues: Item | None = None,
        **_: object,
    ) -> tuple[ItemId, Item]:
        item, values = self.items.get(_id(Key), {}), ExpressionAttributeValues or {}
        used = set(re.findall(r":\w+", f"{UpdateExpression} {ConditionExpression}"))
        assert set(values) == used, "DynamoDB rejects an unused or missing expression value"
        if ConditionExpression and not _condition(ConditionExpression)(item, values):
            raise ConditionFailedError
        return _id(Key), _updated(item | Key, UpdateExpression, values)

    def _store(self, key: ItemId, item: Item | None) -> None:
        old = self.items.pop(key, None)
        if item:
            self.items[key] = item
        for index, (partition_key, sort_key) in self._keys.items():
            if old and partition_key in old:
                self._partitions[index][old[partition_key]["S"]].pop(key, None)
            if item and partition_key in item and sort_key in item:
                self._partitions[index][item[partition_key]["S"]][key] = item


def _id(item: Item) -> ItemId:
    return item["pk"]["S"], item["sk"]["S"]
