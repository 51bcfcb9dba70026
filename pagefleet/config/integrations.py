"""The tables that connect other systems: `[inbox]`, `[webhooks.NAME]` and `[mistral]`."""

from typing import Any, get_args
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from pagefleet.addresses import check_http_url, is_loopback
from pagefleet.cloud.names import TIMEOUT_SECONDS
from pagefleet.config.models import Name, Positive
from pagefleet.schemas.events import EventType
from pagefleet.schemas.options import Options
from pagefleet.schemas.validation import StrictModel

DEFAULT_KEY_NAME = "default"


class InboxRule(StrictModel):
    key: Name | None = None
    options: Options = Options()

    @field_validator("options")
    @classmethod
    def _refuse_password(cls, options: Options) -> Options:
        if options.password is not None:
            raise ValueError("a password here would be deployed in plain text; send such files by the API")
        return options


class InboxConfig(InboxRule):
    prefixes: dict[str, InboxRule] = {}

    def owners(self) -> set[str]:
        return {self.rule_for(prefix)[0] for prefix in ("", *self.prefixes)}

    def rule_for(self, name: str) -> tuple[str, Options]:
        """The owner and options of `inbox/<name>`. For each setting, the longest matching prefix wins."""
        owner, options = DEFAULT_KEY_NAME, dict[str, Any]()
        for rule in [
            self,
            *(rule for prefix, rule in sorted(self.prefixes.items()) if name.startswith(prefix)),
        ]:
            owner = rule.key or owner
            options |= rule.options.model_dump(exclude_none=True)
        return owner, Options(**options)


class WebhookConfig(StrictModel):
    url: str = Field(max_length=500)
    events: list[EventType] = Field(list(get_args(EventType)), min_length=1)
    key: Name | None = None

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(check_http_url(url))
        if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
            raise ValueError("must start with https://, since events contain your file names")
        if parts.username or parts.password:
            raise ValueError("a password here would be deployed in plain text; check the signature instead")
        if " " in url or not url.isprintable():
            raise ValueError("must not contain spaces")
        return url


class MistralConfig(StrictModel):
    waiting_calls: Positive = 2
    # They borrow from the pipeline's least share of eight, which leaves one for each consumer and one for the API.
    burst_calls: int = Field(3, ge=0, le=3)
    wait_seconds: int = Field(TIMEOUT_SECONDS["mistral"] - 60, ge=1, le=TIMEOUT_SECONDS["mistral"] - 60)
