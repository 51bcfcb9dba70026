"""A worker's settings: its endpoint's, and those that were baked into its image."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from pagefleet.config.worker import WorkerConfig
from pagefleet.errors import UsageError
from pagefleet.schemas.validation import describe
from pagefleet.schemas.worker import BOOT_LIMIT_VARIABLE, CACHE_VARIABLE, IMAGE_VARIABLE, WORKER_CONFIG_VARIABLE

logger = logging.getLogger(__name__)
T = TypeVar("T", bound=BaseModel)

BAKED_VARIABLE = "PAGEFLEET_BAKED"
_RUNPODS_BOOT_LIMIT = 420
_NEED_A_REBUILD = ("engine", "weights", "revision")


class Baked(BaseModel):
    version: Literal[1] = 1
    config: WorkerConfig
    weights_folder: Path | None = None
    revision: str | None = None
    """The commit that the weights came from."""


@dataclass(frozen=True)
class WorkerSettings:
    config: WorkerConfig
    baked: Baked | None
    boot_limit_seconds: int
    identity: dict[str, object]
    cache_folder: Path | None


def read_settings(environment: Mapping[str, str]) -> WorkerSettings:
    path = environment.get(BAKED_VARIABLE)
    baked = _parse(Baked, Path(path).read_text(), path) if path else None
    if endpoints := environment.get(WORKER_CONFIG_VARIABLE):
        config = _parse(WorkerConfig, endpoints, WORKER_CONFIG_VARIABLE)
        if baked:
            _compare(config, baked.config)
    elif baked:
        config = baked.config
    else:
        raise UsageError("invalid_config", f"{WORKER_CONFIG_VARIABLE} is not set, and no model is baked in.")
    if config.model.ctx and config.general_ctx not in (None, config.model.ctx):
        logger.info("The model's ctx is %d, which wins over the general %d", config.model.ctx, config.general_ctx)
    limit = environment.get(BOOT_LIMIT_VARIABLE, "")
    identity: dict[str, object] = {
        "worker_engine": config.model.engine,
        "worker_id": environment.get("RUNPOD_POD_ID"),
        "worker_image": environment.get(IMAGE_VARIABLE),
        "worker_config": config.model.config_id,
        "model_revision": baked.revision if baked and not config.model.server else None,
    }
    boot_limit = int(limit) if limit.isdecimal() else _RUNPODS_BOOT_LIMIT
    cache = environment.get(CACHE_VARIABLE)
    return WorkerSettings(config, baked, boot_limit, identity, Path(cache) if cache else None)


def _parse(model: type[T], text: str, origin: str) -> T:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise UsageError("invalid_config", f"{origin}: {describe(error)}") from None


def _compare(endpoints: WorkerConfig, baked: WorkerConfig) -> None:
    # A server's address may hold a password, so it stays out of the log.
    now, then = (config.model.model_dump(exclude={"server"}) for config in (endpoints, baked))
    for key in now:
        if now[key] == then[key]:
            continue
        if key in _NEED_A_REBUILD:
            message = f"The endpoint's {key} is {now[key]}, but the image has {then[key]}. Build the image again."
            raise UsageError("invalid_config", message)
        logger.info("The endpoint's %s, %s, wins over the image's %s", key, now[key], then[key])
