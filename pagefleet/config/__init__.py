"""`pagefleet.toml`: the models, their fleets, the limits and the ways in."""

import hashlib
import math
import re
import tomllib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path
from typing import Annotated, Any, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from pagefleet.addresses import check_http_url, is_loopback
from pagefleet.cloud.names import CONSUMERS, LEAST_CONCURRENCY, LEAST_MEMORY_MB, TIMEOUT_SECONDS
from pagefleet.config.engines import ENGINES
from pagefleet.config.vllm_flags import normalised
from pagefleet.errors import UsageError
from pagefleet.schemas.events import EventType
from pagefleet.schemas.formats import DEFAULT_FORMATS, FILE_NAMES
from pagefleet.schemas.options import Continuations, Options, Tokens
from pagefleet.schemas.results import Settings
from pagefleet.schemas.validation import StrictModel, suggest

DEFAULT_KEY_NAME = "default"
LONGEST_PAGE_SECONDS = 3600
# RunPod's list prices for serverless workers.
_USD_PER_SECOND = {"AMPERE_16": 0.00016, "AMPERE_24": 0.00019, "ADA_24": 0.00031, "AMPERE_48": 0.00034}
_USD_PER_SECOND |= {"ADA_48_PRO": 0.00053, "AMPERE_80": 0.00076, "ADA_80_PRO": 0.00116, "HOPPER_141": 0.00155}
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,39}$"


Positive = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class FleetConfig(StrictModel):
    gpus: list[str] = Field(["ADA_24", "AMPERE_48"], min_length=1)
    max_workers: Positive = 5
    max_parallel_boots: Positive = 4
    pages_per_worker: Positive = 32
    data_centers: list[Annotated[str, Field(pattern=r"^[A-Z0-9]+(-[A-Z0-9]+)+$")]] = []
    network_volume: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    idle_seconds: int | None = Field(None, ge=1, le=3600)
    gather_seconds: int = Field(0, ge=0, le=86_400)
    usd_per_hour: Annotated[float, Field(gt=0, le=1000)] | None = None
    seconds_per_page: float = Field(3.0, gt=0, le=3600)

    @property
    def usd_per_second(self) -> float:
        """Unless it is set, that of the dearest of its pools."""
        listed = (_USD_PER_SECOND.get(pool, max(_USD_PER_SECOND.values())) for pool in self.gpus)
        return self.usd_per_hour / 3600 if self.usd_per_hour else max(listed)

    @property
    def slots(self) -> int:
        """Of the whole fleet."""
        return self.max_workers * self.pages_per_worker

    @property
    def pages_held(self) -> int:
        """A quarter more than the server's slots, so that fetching and rendering leave no slot idle."""
        return math.ceil(1.25 * self.pages_per_worker)


class ModelConfig(StrictModel):
    engine: str
    ctx: Positive | None = None
    max_tokens: Tokens = 0
    max_continuations: Continuations = 2
    page_seconds: int = Field(1200, ge=1, le=LONGEST_PAGE_SECONDS)
    server: Annotated[str, AfterValidator(check_http_url)] | None = None
    weights: str | None = Field(None, min_length=1)
    revision: str | None = Field(None, min_length=1)
    vllm_flags: Annotated[list[str], AfterValidator(normalised)] = []
    image: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/@-]*$")
    registry: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    fallback: Name | None = None
    fleet: FleetConfig = FleetConfig()

    @property
    def weights_source(self) -> str:
        """Of a served model: its name on Hugging Face, or a folder."""
        served = ENGINES[self.engine].served
        assert served
        return self.weights or served.weights

    @property
    def pinned_weights(self) -> str | None:
        """What the configuration says of the weights, beyond the engine's default."""
        return "@".join(filter(None, (self.weights, self.revision))) or None

    @property
    def config_id(self) -> str:
        """Tells a worker of this configuration from one that a deploy has yet to replace."""
        return hashlib.sha256(self.for_worker().model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]

    def for_worker(self) -> Self:
        """Without what a worker has no use for, so that the window which one reported outlives such a change."""
        fleet = FleetConfig(pages_per_worker=self.fleet.pages_per_worker)
        return self.model_copy(update={"image": None, "registry": None, "fallback": None, "fleet": fleet})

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


class Limits(StrictModel):
    max_bytes: int = Field(2 * 1024**3, ge=1, le=5 * 1024**3)  # S3 takes no larger single upload.
    max_pages: Positive = 10_000
    max_pixels: Positive = 200_000_000


class InboxRule(StrictModel):
    key: Name | None = None
    options: Options = Options()

    @field_validator("options")
    @classmethod
    def _keep_passwords_out(cls, options: Options) -> Options:
        if options.password is not None:
            raise ValueError("a password here would be deployed in plain text; send such files by the API")
        return options


class InboxConfig(InboxRule):
    prefixes: dict[str, InboxRule] = {}

    def rule_for(self, name: str) -> tuple[str, Options]:
        """The owner and options of `inbox/<name>`. A longer prefix wins over a shorter, key by key."""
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
            raise ValueError("must start with https://, since events name your files")
        if parts.username or parts.password:
            raise ValueError("a password here would be deployed in plain text; check the signature instead")
        if " " in url or not url.isprintable():
            raise ValueError("must hold no space")
        return url


class MistralConfig(StrictModel):
    waiting_calls: Positive = 2
    wait_seconds: int = Field(TIMEOUT_SECONDS["mistral"] - 60, ge=1, le=TIMEOUT_SECONDS["mistral"] - 60)


class Config(StrictModel):
    default_model: Name
    ctx: Positive | None = None
    models: dict[Name, ModelConfig]
    limits: Limits = Limits()
    inbox: InboxConfig = InboxConfig()
    webhooks: dict[Name, WebhookConfig] = {}
    mistral: MistralConfig | None = None
    stage: str = Field("prod", pattern=r"^[a-z][a-z0-9-]{0,19}$")
    region: str | None = Field(None, pattern=r"^[a-z]{2,4}(-[a-z]+)+-[0-9]+$")
    alarm_email: str | None = Field(None, pattern=r"^[^@\s]+@[^@\s]+\.[^@\s]+$")
    lambda_concurrency: int = Field(10, ge=10, le=5000)
    lambda_memory_mb: int = Field(3008, ge=LEAST_MEMORY_MB, le=10_240)  # Most new accounts allow no more than 3,008.
    documents_bucket: str | None = Field(None, pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")
    allowed_sources: list[Annotated[str, Field(pattern=r"^s3://[a-z0-9][a-z0-9.-]+(/[^*?$]*)?$")]] = []
    kms_keys: list[Annotated[str, Field(pattern=r"^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[A-Za-z0-9-]+$")]] = []
    max_wait: int = Field(3 * 86_400, ge=1, le=30 * 86_400)
    daily_budget_usd: Annotated[float, Field(gt=0, le=1e9)] | None = None
    work_days: int = Field(30, ge=1, le=3650)
    requests_per_second: int = Field(50, ge=1, le=5000)

    @model_validator(mode="before")
    @classmethod
    def _fill_in_default_model(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(models := data.get("models", {}), dict):
            return data
        default = data.get("default_model", next(iter(models), "paddle"))
        for name in [default, *(model.get("fallback") for model in models.values() if isinstance(model, dict))]:
            if isinstance(name, str) and name in ENGINES and name not in models:
                models = {**models, name: {"engine": name}}
        return {**data, "default_model": default, "models": models}

    @model_validator(mode="after")
    def _check_model_names(self) -> Self:
        rules = [self.inbox, *self.inbox.prefixes.values()]
        fallbacks = (model.fallback for model in self.models.values())
        for name in [self.default_model, *(rule.options.model for rule in rules), *fallbacks]:
            if name is not None and name not in self.models:
                known = list(self.models or ENGINES)
                raise ValueError(f"there is no [models.{name}] table; {suggest(name, known)}")
        return self

    @model_validator(mode="after")
    def _check_fallbacks_end(self) -> Self:
        for name in self.models:
            chain = [name]
            while following := self.models[chain[-1]].fallback:
                if following in chain:
                    raise ValueError(f"the fallbacks go round in a circle: {' -> '.join([*chain, following])}")
                chain.append(following)
        return self

    @model_validator(mode="after")
    def _check_the_pipeline_keeps_its_lambdas(self) -> Self:
        most = self.lambda_concurrency - len(CONSUMERS) * LEAST_CONCURRENCY
        if self.mistral and self.mistral.waiting_calls > most:
            raise ValueError(
                f"more than {most} mistral.waiting_calls would starve the pipeline; raise lambda_concurrency"
            )
        return self

    def source_prefixes(self) -> list[tuple[str, str]]:
        """`allowed_sources` as pairs of a bucket and a key prefix."""
        return [source.removeprefix("s3://").partition("/")[::2] for source in self.allowed_sources]

    def with_engine_models(self) -> Self:
        """Let each engine's name work as a model, which it can wherever no fleet is needed."""
        engines = {name: ModelConfig(engine=name) for name in ENGINES}
        return self.model_copy(update={"models": engines | self.models})

    def model_named(self, name: str) -> ModelConfig:
        """The model with its window settled: its own `ctx`, else the general one, else the engine's."""
        if name not in self.models:
            raise UsageError("unknown_model", f"Unknown model {name!r}; {suggest(name, list(self.models))}")
        model = self.models[name]
        served = ENGINES[model.engine].served
        return model.model_copy(update={"ctx": (model.ctx or self.ctx or served.ctx) if served else None})

    def settings_for(self, options: Options) -> Settings:
        name = self.default_model if options.model is None else options.model
        model = self.model_named(name)
        wanted = {"json", *(DEFAULT_FORMATS if options.formats is None else options.formats)}
        formats = [known for known in FILE_NAMES if known in wanted]
        settings = Settings(model=name, engine=model.engine, formats=formats, pages=options.pages)
        settings.text_layer = options.text_layer or "never"
        if model.fallback:  # A request's budgets are in its own model's tokens, so they stay behind.
            settings.fallback = self.settings_for(Options(model=model.fallback, formats=[]))
        served = ENGINES[model.engine].served
        if not served:
            return settings
        written = self.models[name].model_dump(exclude_unset=True)
        asked = options.model_dump(exclude_none=True)
        for budget in ("max_tokens", "max_continuations"):
            setattr(settings, budget, asked.get(budget, getattr(model, budget)))
            settings.origins[budget] = "request" if budget in asked else "model" if budget in written else "engine"
        if not settings.max_tokens:
            settings.max_tokens, settings.origins["max_tokens"] = served.max_tokens, "engine"
        settings.ctx, settings.context_tokens = model.ctx, options.context_tokens or None
        settings.model_revision = model.pinned_weights
        settings.origins["ctx"] = "model" if written.get("ctx") else "general" if self.ctx else "engine"
        return settings

    def for_current_engine(self, settings: Settings) -> Settings:
        """A deploy may give a model another engine in mid-job. What the request itself asked for still holds."""
        if self.models[settings.model].engine == settings.engine:
            return settings
        return self.settings_for(Options(model=settings.model, formats=settings.formats, **settings.asked_budgets()))


def parse_config(data: object, origin: str = "configuration") -> Config:
    return Config.parse(data, code="invalid_config", origin=origin)


def load_config(path: Path | None) -> Config:
    if path is None:
        return parse_config({})
    try:
        content = path.read_bytes()
        # Windows PowerShell saves UTF-16.
        text = content.decode("utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
        data = tomllib.loads("\n".join(line.replace("\xa0", " ") for line in re.split(r"\r*\n|\r", text)))
    except OSError as error:
        raise UsageError("invalid_config", f"Cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError("invalid_config", f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = '. It has curly quotes; type straight ones (")' if re.search("=\\s*[“”„‘’]", text) else ""
        raise UsageError("invalid_config", f"{path} is not valid TOML: {error}{hint}") from None
    return parse_config(data, str(path))
