"""Posting events to the addresses in the configuration, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import hmac
import time
from functools import partial
from typing import Any

import httpx

from lambdas.functions._sqs import TryAgainError, consume
from lambdas.services import Services, logger, services
from lambdas.stores.queues import WebhookMessage
from pagefleet.cloud.names import WEBHOOK_SECRET_PREFIX, webhook_secret_name
from pagefleet.http import async_client, describe_failure

# In all, so that ten slow receivers fit in one invocation.
_ANSWER_SECONDS = 15
# After each failure in turn: about a day in all. SQS hides a message for under 12 hours at a time.
_RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600, 3 * 3600, 8 * 3600, 11 * 3600, 5)


def handler(event: dict[str, Any], _context: object) -> Any:
    return consume(services(), "webhooks", event, partial(_deliver, services()), _RETRY_SECONDS)


def _deliver(services: Services, text: str) -> None:
    message = WebhookMessage.model_validate_json(text)
    # The address is looked up now, so that a message can name none, and a retry follows a corrected one.
    webhook = services.config.webhooks.get(message.webhook)
    if webhook is None:
        logger.warning("Dropped an event for a webhook that a deploy has removed", webhook=message.webhook)
        return
    secrets = str(services.secrets.get(webhook_secret_name(services.config.stage, message.webhook), max_age=300))
    body = message.event.model_dump_json().encode()
    headers = {"content-type": "application/json", **_signed(message.event.id, body, secrets.split())}
    try:
        asyncio.run(_post(webhook.url, body, headers))
    except (httpx.HTTPError, TimeoutError) as error:
        cause = describe_failure(error)
        logger.warning("A webhook took no event", webhook=message.webhook, event_id=message.event.id, cause=cause)
        raise TryAgainError(cause) from None


async def _post(url: str, body: bytes, headers: dict[str, str]) -> None:
    """A redirect is not followed, and the answer's body is not read."""
    async with (
        async_client(url, httpx.Timeout(None, connect=3)) as http,
        asyncio.timeout(_ANSWER_SECONDS),
        http.stream("POST", url, content=body, headers=headers) as response,
    ):
        response.raise_for_status()


def _signed(event_id: str, body: bytes, secrets: list[str]) -> dict[str, str]:
    """With each secret, so that a receiver can change over from one to the next."""
    now = str(int(time.time()))
    keys = (base64.b64decode(secret.removeprefix(WEBHOOK_SECRET_PREFIX) + "==") for secret in secrets)
    digests = (hmac.digest(key, f"{event_id}.{now}.".encode() + body, "sha256") for key in keys)
    signatures = " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
    return {"webhook-id": event_id, "webhook-timestamp": now, "webhook-signature": signatures}
