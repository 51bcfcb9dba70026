"""A worker put a page's result: check it, count it, and let dispatch fill the place that it freed."""

from typing import Any

from lambdas.consuming import consume, created_object
from lambdas.environment import Services, services
from lambdas.page_endings import InvalidReadingError, accept_reading, load_reading, retry_after_failure
from lambdas.stores.files import parse_reading_key, reading_key
from pagefleet.results import PageResult


def handler(event: dict[str, Any], _context: object) -> Any:
    models: set[str] = set()
    windows: dict[str, int] = {}
    response = consume(
        services(), "collect", event, lambda body: collect(services(), created_object(body)[1], models, windows)
    )
    for model, window in windows.items():
        services().fleets.report_window(model, services().config.model_named(model), window)
    for model in models:
        services().queues.wake_dispatch(model)
    return response


def collect(services: Services, key: str, freed_models: set[str], windows: dict[str, int]) -> None:
    page = services.pages.get(*parse_reading_key(key))
    if page is None:
        return
    try:
        result = load_reading(services, key)
    except InvalidReadingError:
        if page.state == "submitted" and key == reading_key(page.job_id, page.number, page.submission):
            retry_after_failure(services, page, "its result was not valid")
        return
    if result:
        accept_reading(services, key, result)
        freed_models.add(page.model)
        if window := _served_window(services, page.model, result):
            windows[page.model] = window


def _served_window(services: Services, model: str, result: PageResult) -> int | None:
    """Only a worker of the current configuration speaks for the model."""
    window = result.diagnostics.get("served_context_tokens")
    if model not in services.config.models or not isinstance(window, int) or not 0 < window < 2**31:
        return None
    return window if result.diagnostics.get("worker_config") == services.config.model_named(model).config_id else None
