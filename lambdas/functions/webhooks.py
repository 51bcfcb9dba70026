"""The webhooks function."""

from typing import Any

from lambdas.functions._sqs import consume
from lambdas.services import services

# About a day in all. SQS hides a message for under 12 hours at a time.
_RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600, 3 * 3600, 8 * 3600, 11 * 3600, 5)


def handler(event: dict[str, Any], _context: object) -> dict[str, Any]:
    return consume(services(), "webhooks", event, _RETRY_SECONDS)
