"""Operating a deployed stage: managing its API keys, and redriving its dead-letter queues."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pagefleet.cloud.api_keys import LISTED_FOR, Role, item_key, key_id, new_key, role_in
from pagefleet.cloud.names import BY_OWNER_INDEX, ITEM_VERSION
from pagefleet.errors import UsageError


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    created: str
    role: str
    holder: str


class Keys:
    def __init__(self, dynamodb: Any, table: str) -> None:
        self._dynamodb, self._table = dynamodb, table

    def create(self, name: str, role: Role, holder: str | None) -> str:
        key, item = new_key(name, role, holder)
        self._dynamodb.put_item(TableName=self._table, Item=_typed(item) | {"version": {"N": str(ITEM_VERSION)}})
        return key

    def all(self) -> Iterator[Key]:
        for page in self._dynamodb.get_paginator("query").paginate(
            TableName=self._table,
            IndexName=BY_OWNER_INDEX,
            KeyConditionExpression="listed_for = :keys",
            ExpressionAttributeValues=_typed({":keys": LISTED_FOR}),
        ):
            yield from filter(None, (self._get(item["pk"]["S"].removeprefix("key#")) for item in page["Items"]))

    def _get(self, identifier: str) -> Key | None:
        """The index holds no role, and may still list a key that was just revoked."""
        stored = self._dynamodb.get_item(TableName=self._table, Key=_typed(item_key(identifier)), ConsistentRead=True)
        if "Item" not in stored:
            return None
        item = {name: value["S"] for name, value in stored["Item"].items() if "S" in value}
        return Key(identifier, item["name"], item["listed_at"].split(" ")[1], role_in(item), item.get("holder", ""))

    def revoke(self, which: str) -> list[Key]:
        """`which` is a key's id, the key itself, or a name, which revokes every key with that name."""
        chosen = [key for key in self.all() if (key_id(which) or which) in (key.id, key.name)]
        if not chosen:
            raise UsageError("unknown_key", "No key has that id or name. `make keys` lists them.")
        for key in chosen:
            self._dynamodb.delete_item(TableName=self._table, Key=_typed(item_key(key.id)))
        return chosen


def _typed(fields: dict[str, str]) -> dict[str, Any]:
    return {name: {"S": value} for name, value in fields.items()}


def redrive(sqs: Any, queue_url: str) -> int:
    """Move messages back from a dead-letter queue. SQS's own redrive refuses those that EventBridge put there."""
    policy = sqs.get_queue_attributes(QueueUrl=queue_url, AttributeNames=["RedrivePolicy"])["Attributes"]
    name = json.loads(policy["RedrivePolicy"])["deadLetterTargetArn"].rpartition(":")[2]
    dead_url, moved = sqs.get_queue_url(QueueName=name)["QueueUrl"], 0
    while letters := sqs.receive_message(QueueUrl=dead_url, MaxNumberOfMessages=10, WaitTimeSeconds=1).get("Messages"):
        for letter in letters:
            sqs.send_message(QueueUrl=queue_url, MessageBody=letter["Body"])
            sqs.delete_message(QueueUrl=dead_url, ReceiptHandle=letter["ReceiptHandle"])
        moved += len(letters)
    return moved
