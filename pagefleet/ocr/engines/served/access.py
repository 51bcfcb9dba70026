"""Sending a model server its API key, and keeping the key out of everything else."""

import logging
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from pagefleet.addresses import is_loopback
from pagefleet.config import ModelConfig
from pagefleet.config.server_keys import key_variable, server_key

logger = logging.getLogger(__name__)

REFUSING_STATUSES = (401, 403)


@dataclass(frozen=True)
class Access:
    variable: str = ""
    key: str | None = field(default=None, repr=False)

    @classmethod
    def to(cls, model: ModelConfig) -> Self:
        key, address = server_key(model), urlsplit(model.server or "")
        if key and address.scheme == "http" and not is_loopback(address.hostname or ""):
            logger.warning("The API key goes to %s unencrypted. Use https:// if the server has it.", address.hostname)
        return cls(key_variable(model), key)

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"} if self.key else {}

    def redacted(self, message: str) -> str:
        """A gateway may quote the request's headers in its error."""
        return message.replace(self.key, "[key]") if self.key else message

    def refusal(self, address: str, status: int) -> str:
        """The server's own words are left out, since some quote a part of the key."""
        if self.key:
            return f"{address} refused the key in {self.variable} (HTTP {status}). Check the key and its permissions."
        remedy = f"Set {self.variable}." if self.variable else "Name its variable in the model's api_key_env."
        return f"{address} needs an API key (HTTP {status}). {remedy}"
