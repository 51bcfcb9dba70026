"""Posting events to the addresses in the configuration, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import hmac
import time

import httpx

from lambdas.model.messages import DeliverWebhook
from lambdas.services import Services, logger
from pagefleet.cloud.names import WEBHOOK_SECRET_PREFIX, webhook_secret_name
from pagefleet.http import async_client, describe_failure

# In all, so that ten slow receivers fit in one invocation.
_ANSWER_SECONDS = 15


class DeliveryError(Exception):
    """The receiver did not take the event. The cause is already logged, and the message is to come again."""


def deliver_webhook(services: Services, message: DeliverWebhook) -> None:
    # The address is looked up now, so that no message holds one, and a retry goes to a corrected one.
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
        logger.warning(
            "A webhook did not accept an event", webhook=message.webhook, event_id=message.event.id, cause=cause
        )
        raise DeliveryError(cause) from None


async def _post(url: str, body: bytes, headers: dict[str, str]) -> None:
    """A redirect is not followed, and the answer's body is not read."""
    async with (
        async_client(url, httpx.Timeout(None, connect=3)) as http,
        asyncio.timeout(_ANSWER_SECONDS),
        http.stream("POST", url, content=body, headers=headers) as response,
    ):
        response.raise_for_status()


def _signed(event_id: str, body: bytes, secrets: list[str]) -> dict[str, str]:
    """With each secret, so that a receiver can rotate from one to the next."""
    now = str(int(time.time()))
    keys = (base64.b64decode(secret.removeprefix(WEBHOOK_SECRET_PREFIX) + "==") for secret in secrets)
    digests = (hmac.digest(key, f"{event_id}.{now}.".encode() + body, "sha256") for key in keys)
    signatures = " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
    return {"webhook-id": event_id, "webhook-timestamp": now, "webhook-signature": signatures}
