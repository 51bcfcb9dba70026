"""The `[models.NAME]` tables: a model, and the fleet of GPU workers that runs it."""

import hashlib
import json
import math
import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from pagefleet.addresses import check_http_url
from pagefleet.config.engines import ENGINES, ServedDefaults
from pagefleet.config.gpu_types import as_gpu_types
from pagefleet.config.vllm_flags import normalised
from pagefleet.schemas.options import Continuations, Tokens, Verify
from pagefleet.schemas.validation import StrictModel, suggest

LONGEST_PAGE_SECONDS = 3600
# RunPod's list prices for serverless workers.
_USD_PER_SECOND = {"AMPERE_16": 0.00016, "AMPERE_24": 0.00019, "ADA_24": 0.00031, "AMPERE_48": 0.00034}
_USD_PER_SECOND |= {"ADA_48_PRO": 0.00053, "AMPERE_80": 0.00076, "ADA_80_PRO": 0.00116, "HOPPER_141": 0.00155}
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,39}$"

Positive = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


def _check_variable_name(name: str) -> str:
    if not re.fullmatch("([A-Z_][A-Z0-9_]*)?", name):  # Capitals only, so that a pasted key is never quoted as a name.
        raise ValueError("must be the name of an environment variable in capitals, such as MY_KEY, and not the key")
    return name


class FleetConfig(StrictModel):
    gpus: list[str] = Field(["ADA_24", "AMPERE_48"], min_length=1)
    excluded_gpus: Annotated[list[str], AfterValidator(as_gpu_types)] = []
    max_workers: Positive = 5
    max_parallel_boots: Positive = 4
    pages_per_worker: Positive = 32
    pages_per_job: int = Field(1, ge=1, le=10)
    data_centers: list[Annotated[str, Field(pattern=r"^[A-Z0-9]+(-[A-Z0-9]+)+$")]] = []
    network_volume: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    idle_seconds: int | None = Field(None, ge=1, le=3600)
    gather_seconds: int = Field(0, ge=0, le=86_400)
    usd_per_hour: Annotated[float, Field(gt=0, le=1000)] | None = None
    seconds_per_page: float = Field(3.0, gt=0, le=3600)

    @property
    def usd_per_second(self) -> float:
        """A worker's price: `usd_per_hour` if it is set, else the list price of the most expensive of `gpus`."""
        listed = (_USD_PER_SECOND.get(pool, max(_USD_PER_SECOND.values())) for pool in self.gpus)
        return self.usd_per_hour / 3600 if self.usd_per_hour else max(listed)

    @property
    def slots(self) -> int:
        """How many pages the whole fleet can read at once."""
        return self.max_workers * self.pages_per_worker

    @property
    def pages_held(self) -> int:
        """How many pages a worker takes: 25% more than its slots, so that downloads and rendering idle no slot."""
        return math.ceil(1.25 * self.pages_per_worker)

    @property
    def jobs_per_worker(self) -> int:
        """RunPod starts a worker for each so many unfinished jobs."""
        return max(1, self.pages_per_worker // self.pages_per_job)

    @property
    def jobs_held(self) -> int:
        """How many RunPod jobs a worker takes. One of several pages lasts as long as its slowest, so it takes more."""
        return self.pages_held if self.pages_per_job == 1 else math.ceil(2 * self.pages_per_worker / self.pages_per_job)


class ModelConfig(StrictModel):
    engine: str
    ctx: Positive | None = None
    max_tokens: Tokens = 0
    max_continuations: Continuations = 2
    verify: Verify = "auto"
    page_seconds: int = Field(1200, ge=1, le=LONGEST_PAGE_SECONDS)
    server: Annotated[str, AfterValidator(check_http_url)] | None = None
    api_key_env: Annotated[str, AfterValidator(_check_variable_name)] | None = None
    weights: str | None = Field(None, min_length=1)
    revision: str | None = Field(None, min_length=1)
    vllm_flags: Annotated[list[str], AfterValidator(normalised)] = []
    image: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/@-]*$")
    registry: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    fallback: Name | None = None
    fleet: FleetConfig = FleetConfig()
    _original_defaults: ServedDefaults | None = None

    @property
    def served_defaults(self) -> ServedDefaults:
        """A served model's context length, vLLM version and flags, which may depend on its `weights`."""
        return self._original_defaults or ENGINES[self.engine].defaults_for(self.weights)

    @property
    def weights_source(self) -> str:
        """Where a served model's weights come from: a name on Hugging Face, or a folder."""
        return self.weights or self.served_defaults.weights

    @property
    def pinned_weights(self) -> str | None:
        """The configured `weights@revision`, or None if the engine's defaults apply."""
        return "@".join(filter(None, (self.weights, self.revision))) or None

    @property
    def source_id(self) -> str:
        """A hash of the configured server, image and weights. It is part of the fingerprint, so it must stay stable.

        The image that a deploy builds is not in `image`, so an upgrade does not change this. Nor does a new password
        in the server's address.
        """
        parts = urlsplit(self.server or "")
        server = [parts.hostname, parts.port, parts.path.removesuffix("/v1")]
        return _short_hash(json.dumps([server, self.image, self.weights]))

    @property
    def config_id(self) -> str:
        """A hash that distinguishes workers with this configuration from those that a deploy has yet to replace."""
        return _short_hash(self.for_worker().model_dump_json(exclude_defaults=True))

    def for_worker(self) -> Self:
        """Only the keys that a worker uses, so that changing another does not discard its reported context length."""
        fleet = FleetConfig(pages_per_worker=self.fleet.pages_per_worker, pages_per_job=self.fleet.pages_per_job)
        unused = {"image": None, "registry": None, "fallback": None, "verify": "auto"}  # Each page brings its `verify`.
        # An endpoint gives its workers the server's key in the default variable.
        return self.model_copy(update=unused | {"fleet": fleet, "api_key_env": None})

    def with_weights_in(self, folder: Path) -> Self:
        """The same model, loaded from a folder that its weights were downloaded to, whose name may say nothing."""
        copy = self.model_copy(update={"weights": str(folder), "revision": None})
        copy._original_defaults = self.served_defaults
        return copy

    def with_hashed_image(self) -> Self:
        """For a Lambda's 4 KB of environment variables. The Lambdas only need to notice that the image has changed."""
        return self.model_copy(update={"image": _short_hash(self.image)}) if self.image else self

    @field_validator("engine")
    @classmethod
    def _check_engine(cls, engine: str) -> str:
        if engine not in ENGINES:
            raise ValueError(f"unknown engine {engine!r}; {suggest(engine, list(ENGINES))}")
        return engine

    @model_validator(mode="after")
    def _check_server(self) -> Self:
        if self.server and not ENGINES[self.engine].served:
            served = ", ".join(name for name, spec in ENGINES.items() if spec.served)
            raise ValueError(f"the {self.engine} engine takes no server; these do: {served}")
        return self

    @model_validator(mode="after")
    def _check_vllm_is_started(self) -> Self:
        if self.vllm_flags and not ENGINES[self.engine].served:
            raise ValueError(f"vllm_flags would have no effect, since the {self.engine} engine does not run on vLLM")
        return self


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
