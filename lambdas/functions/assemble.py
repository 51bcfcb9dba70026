"""The assemble function. It also erases jobs and runs batches, which saves event source mappings."""

from typing import Any

from lambdas.functions._sqs import consume
from lambdas.services import services


def handler(event: dict[str, Any], _context: object) -> dict[str, Any]:
    return consume(services(), "assemble", event)
