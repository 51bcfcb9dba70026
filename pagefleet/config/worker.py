"""The part of the configuration that a worker is given."""

from typing import Literal, Self

from pydantic import BaseModel

from pagefleet.config import Config, ModelConfig


class WorkerConfig(BaseModel):
    """What an endpoint's workers find in their environment."""

    version: Literal[1] = 1
    name: str
    model: ModelConfig
    general_ctx: int | None = None
    """Only for the log: the model's own `ctx` is already settled."""

    @classmethod
    def of(cls, config: Config, name: str) -> Self:
        return cls(name=name, model=config.model_named(name).for_worker(), general_ctx=config.ctx)
