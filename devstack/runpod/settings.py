"""An endpoint's settings, validated as RunPod's REST API v2 validates them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

Pool = Literal[
    "AMPERE_16", "AMPERE_24", "ADA_24", "ADA_32_PRO", "AMPERE_48", "ADA_48_PRO", "AMPERE_80", "ADA_80_PRO", "HOPPER_141"
]

# The types of the pools that tests exclude from. RunPod's catalogue has more.
_TYPES = {
    "AMPERE_24": ("NVIDIA L4", "NVIDIA RTX A5000", "NVIDIA GeForce RTX 3090"),
    "ADA_24": ("NVIDIA GeForce RTX 4090",),
    "AMPERE_48": ("NVIDIA A40", "NVIDIA RTX A6000"),
}


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=to_camel)


class Gpu(_Part):
    pools: list[Pool] = Field(min_length=1)
    excluded_types: list[str] | None = None
    count: int = Field(1, ge=1)
    min_cuda_version: str | None = Field(None, pattern=r"^\d+\.\d+$")

    @model_validator(mode="after")
    def _check_exclusions(self) -> Self:
        for name in self.excluded_types or ():
            if not any(name in _TYPES.get(pool, ()) for pool in self.pools):
                raise ValueError(f"excludedTypes: {name} is not a GPU type in one of the pools")
        return self


class Workers(_Part):
    min: int = Field(0, ge=0)
    max: int = Field(3, ge=0)
    idle_timeout: int | None = Field(None, ge=1, le=3600)


class QueueDelay(_Part):
    type: Literal["QUEUE_DELAY"]
    queue_delay: float = Field(ge=0.5)


class RequestCount(_Part):
    type: Literal["REQUEST_COUNT"]
    request_count: int = Field(ge=1)


class Mount(_Part):
    volume_id: str


class Mounts(_Part):
    network: list[Mount] = []


class EndpointSettings(_Part):
    name: str = Field(min_length=1)
    type: Literal["QUEUE"]
    image: str
    gpu: Gpu
    scaling: Annotated[QueueDelay | RequestCount, Field(discriminator="type")]
    workers: Workers = Workers()
    registry: str | None = None
    disk: int = Field(20, ge=1)
    env: dict[str, str] = {}
    data_center_ids: list[str] = []
    mounts: Mounts = Mounts()
    flashboot: Literal["OFF", "FLASHBOOT", "PRIORITY_FLASHBOOT"] = "OFF"
    timeout: int = 300_000

    @model_validator(mode="after")
    def _check_idle_timeout(self) -> Self:
        if isinstance(self.scaling, RequestCount) and self.workers.idle_timeout is not None:
            raise ValueError("idleTimeout does not apply to a queue endpoint that scales on requestCount")
        return self

    def describe(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)

    def patched(self, changes: dict[str, Any]) -> Self:
        if "type" in changes:
            raise ValueError("type cannot be changed")
        current = self.describe()
        if "scaling" in changes and changes["scaling"].get("type") == "REQUEST_COUNT":
            current["workers"].pop("idleTimeout", None)
        if "pools" in changes.get("gpu", {}):
            current["gpu"].pop("excludedTypes", None)
        merged = {part: current[part] | changes[part] for part in ("gpu", "workers", "mounts") if part in changes}
        return self.model_validate(current | changes | merged)
