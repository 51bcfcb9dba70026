"""The split function. It also takes S3's events for the inbox, which saves an event source mapping."""

from typing import Any

from lambdas.functions._sqs import consume
from lambdas.services import services


def handler(event: dict[str, Any], _context: object) -> dict[str, Any]:
    return consume(services(), "split", event)
