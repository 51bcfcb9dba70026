"""The collect function, which takes S3's events for page results, and passes those for uploads on to split."""

from typing import Any

from lambdas.functions._sqs import consume
from lambdas.services import services


def handler(event: dict[str, Any], _context: object) -> dict[str, Any]:
    return consume(services(), "collect", event)
