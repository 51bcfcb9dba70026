"""The settings that a deployment will read a file with, known before the file is sent."""

from pagefleet.config.engines import ENGINES
from pagefleet.schemas.formats import DEFAULT_FORMATS, FILE_NAMES
from pagefleet.schemas.jobs import ModelView
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import Settings


def expected_settings(model: ModelView, options: Options) -> Settings:
    """They have the fingerprint of `Config.settings_for` there, unless the deployment is too old to give its own."""
    settings = (model.settings or Settings(model=model.id, engine=model.engine, formats=[])).model_copy(deep=True)
    wanted = {"json", *(DEFAULT_FORMATS if options.formats is None else options.formats)}
    settings.formats, settings.pages = [name for name in FILE_NAMES if name in wanted], options.pages
    settings.text_layer = options.text_layer or "never"
    if settings.max_tokens is not None:
        if options.max_tokens is not None:
            served = ENGINES[model.engine].served if model.engine in ENGINES else None
            settings.max_tokens = options.max_tokens or (served.max_tokens if served else 0)
        if options.max_continuations is not None:
            settings.max_continuations = options.max_continuations
        settings.context_tokens = options.context_tokens or None
    each: Settings | None = settings
    while each:
        each.verify = each.verify and (options.verify or each.verify)
        each = each.fallback
    return settings
