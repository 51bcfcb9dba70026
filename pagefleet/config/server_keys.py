"""A model server's API key: where it comes from, and which server it goes to.

It is read from the environment when it is needed, and is never part of a configuration, which gets logged and stored.
"""

import os
from urllib.parse import urlsplit

from pagefleet.config.models import ModelConfig
from pagefleet.errors import UsageError

KEY_VARIABLE = "PAGEFLEET_SERVER_API_KEY"


def key_variable(model: ModelConfig) -> str:
    """Empty if the model's server gets no key."""
    return KEY_VARIABLE if model.api_key_env is None else model.api_key_env


def server_key(model: ModelConfig) -> str | None:
    name = key_variable(model)
    key = os.environ.get(name, "").strip().removeprefix("Bearer ")
    if not key and model.api_key_env:
        raise UsageError("invalid_config", f"The model's api_key_env names {name}, which is not set.")
    if not (key.isascii() and key.isprintable()):  # httpx would quote such a header in its error.
        raise UsageError("invalid_config", f"{name} has a line break or a character that is not ASCII. Copy it again.")
    if key and urlsplit(model.server or "").username is not None:
        raise UsageError("invalid_config", f"{name} is set, and the server's address has a user name too. Give one.")
    return key or None


def with_server(model: ModelConfig, server: str) -> ModelConfig:
    """A key that was configured for another server does not follow the model to this one."""
    is_other = model.api_key_env and model.server and _origin(model.server) != _origin(server)
    return model.model_copy(update={"server": server} | ({"api_key_env": None} if is_other else {}))


def with_default_key_for_one_server(chain: list[ModelConfig]) -> list[ModelConfig]:
    """Of a model and its fallbacks, one server gets the default variable's key: the one that names it, or the first."""
    named_first = sorted(chain, key=lambda model: model.api_key_env is None)
    origins = [_origin(model.server) for model in named_first if model.server and key_variable(model) == KEY_VARIABLE]
    return [
        model.model_copy(update={"api_key_env": ""})
        if model.server and model.api_key_env is None and _origin(model.server) != origins[0]
        else model
        for model in chain
    ]


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
