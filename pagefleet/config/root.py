"""The whole configuration, and the settings that it gives to a request."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from pagefleet.cloud.names import CONSUMERS, LEAST_CONCURRENCY, LEAST_MEMORY_MB
from pagefleet.config.engines import ENGINES
from pagefleet.config.integrations import InboxConfig, MistralConfig, WebhookConfig
from pagefleet.config.models import ModelConfig, Name, Positive
from pagefleet.errors import UsageError
from pagefleet.schemas.formats import DEFAULT_FORMATS, FILE_NAMES
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import Settings
from pagefleet.schemas.validation import StrictModel, suggest


class Limits(StrictModel):
    max_bytes: int = Field(2 * 1024**3, ge=1, le=5 * 1024**3)  # S3's limit for a single upload.
    max_pages: Positive = 10_000
    max_pixels: Positive = 200_000_000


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
    def _check_fallbacks_have_no_cycle(self) -> Self:
        for name in self.models:
            chain = [name]
            while following := self.models[chain[-1]].fallback:
                if following in chain:
                    raise ValueError(f"the fallbacks form a circle: {' -> '.join([*chain, following])}")
                chain.append(following)
        return self

    @model_validator(mode="after")
    def _check_mistral_leaves_enough_concurrency(self) -> Self:
        most = self.lambda_concurrency - len(CONSUMERS) * LEAST_CONCURRENCY
        if self.mistral and self.mistral.waiting_calls > most:
            raise ValueError(
                f"more than {most} mistral.waiting_calls would starve the pipeline; raise lambda_concurrency"
            )
        return self

    @property
    def lambdas_per_queue(self) -> int:
        """How many invocations each queue may have at once. One more share is left for the API and the sweep."""
        shared = self.lambda_concurrency - (self.mistral.waiting_calls if self.mistral else 0)
        return max(LEAST_CONCURRENCY, shared // (len(CONSUMERS) + bool(self.webhooks) + 1))

    def source_prefixes(self) -> list[tuple[str, str]]:
        """`allowed_sources` as pairs of a bucket and a key prefix."""
        return [source.removeprefix("s3://").partition("/")[::2] for source in self.allowed_sources]

    def with_engine_models(self) -> Self:
        """Adds a model named after each engine. This is for local runs, where a model needs no fleet."""
        engines = {name: ModelConfig(engine=name) for name in ENGINES}
        return self.model_copy(update={"models": engines | self.models})

    def model_named(self, name: str) -> ModelConfig:
        """The model with its context length resolved: its own `ctx`, else the top-level one, else the engine's."""
        if name not in self.models:
            raise UsageError("unknown_model", f"Unknown model {name!r}; {suggest(name, list(self.models))}")
        model = self.models[name]
        ctx = (model.ctx or self.ctx or model.served_defaults.ctx) if ENGINES[model.engine].served else None
        return model.model_copy(update={"ctx": ctx})

    def settings_for(self, options: Options) -> Settings:
        name = self.default_model if options.model is None else options.model
        model = self.model_named(name)
        wanted = {"json", *(DEFAULT_FORMATS if options.formats is None else options.formats)}
        formats = [known for known in FILE_NAMES if known in wanted]
        settings = Settings(model=name, engine=model.engine, formats=formats, pages=options.pages)
        settings.text_layer, settings.model_source = options.text_layer or "never", model.source_id
        if model.fallback:  # A request's budgets count its own model's tokens, so the fallback does not inherit them.
            settings.fallback = self.settings_for(Options(model=model.fallback, formats=[], verify=options.verify))
        if not ENGINES[model.engine].served:
            return settings
        written = self.models[name].model_dump(exclude_unset=True)
        asked = options.model_dump(exclude_none=True)
        for budget in ("max_tokens", "max_continuations"):
            setattr(settings, budget, asked.get(budget, getattr(model, budget)))
            settings.origins[budget] = "request" if budget in asked else "model" if budget in written else "engine"
        if not settings.max_tokens:
            settings.max_tokens, settings.origins["max_tokens"] = model.served_defaults.max_tokens, "engine"
        settings.ctx, settings.context_tokens = model.ctx, options.context_tokens or None
        settings.model_revision, settings.verify = model.pinned_weights, options.verify or model.verify
        settings.origins |= {"verify": "request"} if options.verify else {}
        settings.origins["ctx"] = "model" if written.get("ctx") else "general" if self.ctx else "engine"
        return settings

    def for_current_engine(self, settings: Settings) -> Settings:
        """A deploy may change a model's engine while a job runs. The budgets that the request set still apply."""
        if self.models[settings.model].engine == settings.engine:
            return settings
        return self.settings_for(Options(model=settings.model, formats=settings.formats, **settings.asked_budgets()))
