"""A worker put a page's result: check it, count it, and let dispatch fill the place that it freed."""

import json
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from lambdas.functions._sqs import consume, created_object
from lambdas.pipeline.page_endings import retry_after_failure, take_reading
from lambdas.pipeline.readings import InvalidReadingError, load_reading
from lambdas.scaling.state import WorkerReport
from lambdas.services import Services, services
from lambdas.stores.files import parse_reading_key, text_layer_key
from lambdas.stores.queues import RETRY_DELAY_SECONDS
from pagefleet.schemas.results import PageResult

_Amount = Annotated[float, Field(ge=0, le=1e6)]


class WorkerFacts(BaseModel):
    """The diagnostics that scaling uses. They come from someone else's machine, so each has bounds."""

    worker_id: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")
    worker_config: str | None = None
    worker_boot_seconds: _Amount | None = None
    seconds: _Amount = 0
    served_context_tokens: int | None = Field(None, gt=0, lt=2**31)
    server_load: dict[Annotated[str, Field(max_length=40)], _Amount] = Field({}, max_length=10)


class News:
    """What a batch of results says of one model's fleet. It is written once, however many pages told it."""

    def __init__(self) -> None:
        self._reports: dict[str, WorkerReport] = {}
        self._windows: dict[str | None, int] = {}
        self._any_read = False
        self.any_requeued = False

    def add(self, result: PageResult, written_at: float) -> None:
        self._any_read |= result.status not in ("failed", "blank")
        with suppress(ValidationError):
            facts = WorkerFacts.model_validate(result.diagnostics)
            report = self._reports.setdefault(facts.worker_id, WorkerReport(id=facts.worker_id, result_at=0))
            report.pages, report.seconds = report.pages + 1, report.seconds + facts.seconds
            if written_at >= report.result_at:
                report.result_at, report.load = written_at, facts.server_load
                report.boot_seconds = facts.worker_boot_seconds
            if facts.served_context_tokens:
                self._windows[facts.worker_config] = facts.served_context_tokens

    def tell(self, services: Services, name: str) -> None:
        if name not in services.config.models:
            return
        model = services.config.model_named(name)
        for report in self._reports.values():
            services.fleets.add_report(name, report)
        if window := self._windows.get(model.config_id):
            services.fleets.report_window(name, model, window)
        if self._reports or self._any_read:
            services.fleets.note_results(name, any_read=self._any_read)
        services.queues.wake_dispatch(name)
        if self.any_requeued:
            services.queues.wake_dispatch(name, RETRY_DELAY_SECONDS + 1)


def handler(event: dict[str, Any], _context: object) -> Any:
    news: dict[str, News] = defaultdict(News)
    response = consume(services(), "collect", event, lambda body: collect(services(), body, news))
    for model, told in news.items():
        told.tell(services(), model)
    return response


def collect(services: Services, event: str, news: dict[str, News]) -> None:
    key = created_object(event)[1]
    job_id, number = parse_reading_key(key)
    job = services.jobs.get(job_id)
    page = services.pages.get(job_id, number) if job and not job.deleted_at else None
    if key == text_layer_key(job_id, number) and job and not job.deleted_at:
        return  # From the page's own text layer, which split counts itself.
    if page is None:
        services.files.delete_work(key)  # A late result of a deleted job.
        return
    try:
        result = load_reading(services, key)
    except InvalidReadingError:
        if page.state == "submitted" and key == page.latest_reading_key:
            retry_after_failure(services, page, "its result was not valid", own_fault=True)
            news[page.model].any_requeued = True
        return
    if result:
        news[page.model].any_requeued |= not take_reading(services, page, key, result)
        # The event's time, not ours: a result that is collected late must not make a restarted worker warm.
        news[page.model].add(result, datetime.fromisoformat(json.loads(event)["time"]).timestamp())
