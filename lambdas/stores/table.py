"""The one DynamoDB table, with plain values in and out. A failed condition is an answer, not an error."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import stamina
from boto3.dynamodb.types import TypeDeserializer, TypeSerializer
from botocore.exceptions import ClientError

from pagefleet.cloud.names import ITEM_VERSION

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

Item = dict[str, Any]
_KEYS_A_REQUEST = 100

# The attributes whose stored name, which never changes, differs from the name in the code.
_STORED_NAMES = {
    "assemble_attempts": "assemble_tries",
    "child_id": "redo_id",
    "context_length": "window",
    "context_length_config": "window_config",
    "event_due_since": "unannounced",
    "file_fingerprint": "edition",
    "interactive_at": "hurried_at",
    "lost_attempts": "lost_turns",
    "low_priority": "unhurried",
    "parent_id": "redo_of",
    "request_hash": "fingerprint",
    "split_attempts": "split_tries",
    "stop_reason": "ending",
}
_CODE_NAMES = {stored: name for name, stored in _STORED_NAMES.items()}


def _is_conflict(error: BaseException) -> bool:
    """Writes that meet a transaction on the same item are refused, and boto3 does not try them again."""
    return isinstance(error, ClientError) and "TransactionConflict" in [
        str(error.response.get("Error", {}).get("Code")).removesuffix("Exception"),
        *_cancellation_codes(error),
    ]


# Short waits, since a transaction is over in milliseconds and many may want a long document's item.
_retry_conflicts = stamina.retry(
    on=_is_conflict, attempts=30, timeout=10, wait_initial=0.02, wait_max=0.3, wait_jitter=0.1
)


class Table:
    def __init__(self, client: "DynamoDBClient", name: str) -> None:
        self._client = client
        self._name = name

    def get(self, key: Item) -> Item | None:
        item = self._client.get_item(TableName=self._name, Key=_encode(key), ConsistentRead=True).get("Item")
        return _decode(item) if item else None

    def get_many(self, keys: Sequence[Item]) -> list[Item]:
        """Those that exist, in any order. The keys must differ."""
        if len(keys) == 1:
            return list(filter(None, [self.get(keys[0])]))
        items: list[Item] = []
        for start in range(0, len(keys), _KEYS_A_REQUEST):
            wanted = [_encode(key) for key in keys[start : start + _KEYS_A_REQUEST]]
            reply = self._client.batch_get_item(RequestItems={self._name: {"Keys": wanted, "ConsistentRead": True}})
            items += map(_decode, reply["Responses"].get(self._name, []))
            # DynamoDB leaves some out when it throttles. Asked for singly, they get boto3's backoff.
            for left in reply.get("UnprocessedKeys", {}).values():
                items += filter(None, map(self.get, map(_decode, left["Keys"])))
        return items

    @_retry_conflicts
    def create(self, item: Item) -> bool:
        """False if the item is already there."""
        try:
            self._client.put_item(
                TableName=self._name,
                Item=_encode({"version": ITEM_VERSION, **item}),
                ConditionExpression="attribute_not_exists(pk)",
            )
        except self._client.exceptions.ConditionalCheckFailedException:
            return False
        return True

    @_retry_conflicts
    def delete(self, key: Item) -> None:
        self._client.delete_item(TableName=self._name, Key=_encode(key))

    def change(self, key: Item, expression: str, condition: str | None = None, **values: object) -> Item:
        """Describe an update. In the expressions, `#name` is an attribute and `:name` one of `values`."""
        words = f"{expression} {condition or ''}".translate(str.maketrans("(),", "   ")).split()
        change = {
            "TableName": self._name,
            "Key": _encode(key),
            "UpdateExpression": expression,
            "ConditionExpression": condition,
            "ExpressionAttributeNames": {word: _stored_name(word[1:]) for word in words if word.startswith("#")},
            "ExpressionAttributeValues": _encode({f":{name}": value for name, value in values.items()}),
        }
        return {name: part for name, part in change.items() if part}

    @_retry_conflicts
    def update(self, key: Item, expression: str, condition: str | None = None, **values: object) -> Item | None:
        """The item as it is now, or None if the condition did not hold."""
        try:
            reply = self._client.update_item(
                **self.change(key, expression, condition, **values), ReturnValues="ALL_NEW"
            )
        except self._client.exceptions.ConditionalCheckFailedException:
            return None
        return _decode(reply.get("Attributes", {}))

    @_retry_conflicts
    def update_together(self, *changes: Any) -> bool:
        """All of the changes or none. False if a condition did not hold."""
        try:
            self._client.transact_write_items(TransactItems=[{"Update": change} for change in changes])
        except ClientError as error:
            if "ConditionalCheckFailed" in _cancellation_codes(error):
                return False
            raise
        return True

    def query(self, condition: str, values: Item, **options: Any) -> Iterator[Item]:
        for page in self._query_pages(condition, values, **options):
            yield from map(_decode, page["Items"])

    def count(self, condition: str, values: Item, **options: Any) -> int:
        return sum(page["Count"] for page in self._query_pages(condition, values, Select="COUNT", **options))

    def _query_pages(self, condition: str, values: Item, **options: Any) -> Iterable[Any]:
        return self._client.get_paginator("query").paginate(
            TableName=self._name,
            KeyConditionExpression=condition,
            ExpressionAttributeValues=_encode(values),
            **options,
        )


def set_each(values: Mapping[str, object]) -> str:
    return "SET " + ", ".join(f"#{name} = :{name}" for name in values)


def id_in(item: Item) -> str:
    """The id of an item whose key is `kind#id`."""
    return str(item["pk"]).partition("#")[2]


def _cancellation_codes(error: ClientError) -> list[str]:
    return [reason.get("Code", "") for reason in error.response.get("CancellationReasons", [])]


def _stored_name(name: str) -> str:
    return _STORED_NAMES.get(name, name)


def _encode(item: Item) -> Item:
    values = {name: Decimal(f"{value:.6f}") if isinstance(value, float) else value for name, value in item.items()}
    return {_stored_name(name): TypeSerializer().serialize(value) for name, value in values.items()}


def _decode(item: Mapping[str, Any]) -> Item:
    values = {_CODE_NAMES.get(name, name): TypeDeserializer().deserialize(value) for name, value in item.items()}
    return {name: _plain(value) if isinstance(value, Decimal) else value for name, value in values.items()}


def _plain(number: Decimal) -> int | float:
    return int(number) if number == int(number) else float(number)
