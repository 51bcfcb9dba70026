"""A worker has written a page's result: validate it, count it, and wake dispatch to fill the freed slot."""

from collections import defaultdict
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from lambdas.model.job import Step, next_step
from lambdas.model.messages import ReadingWritten
from lambdas.model.objects import parse_reading_key, text_layer_key
from lambdas.model.retry_policy import Crashed, Read
from lambdas.pipeline.common.attempts import began_in_isolation, end_attempt
from lambdas.pipeline.common.readings import InvalidReadingError, load_reading
from lambdas.scaling.state import WorkerReport
from lambdas.services import Services
from lambdas.stores.queues import RETRY_DELAY_SECONDS
from pagefleet.schemas.results import PageResult

_Amount = Annotated[float, Field(ge=0, le=1e6)]


class WorkerDiagnostics(BaseModel):
    """The diagnostics that scaling uses. They come from someone else's machine, so each has bounds."""

    worker_id: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")
    worker_config: str | None = None
    worker_boot_seconds: _Amount | None = None
    seconds: _Amount = 0
    served_context_tokens: int | None = Field(None, gt=0, lt=2**31)
    server_load: dict[Annotated[str, Field(max_length=40)], _Amount] = Field({}, max_length=10)


class FleetFeedback:
    """What an invocation's results say about one model's fleet. It is written once for all of them."""

    def __init__(self) -> None:
        self._reports: dict[str, WorkerReport] = {}
        self._context_lengths: dict[str | None, int] = {}
        self._any_read = False
        self.any_requeued = False

    def add(self, result: PageResult, written_at: float) -> None:
        self._any_read |= result.status not in ("failed", "blank")
        with suppress(ValidationError):
            diagnostics = WorkerDiagnostics.model_validate(result.diagnostics)
            report = self._reports.setdefault(
                diagnostics.worker_id, WorkerReport(id=diagnostics.worker_id, result_at=0)
            )
            report.pages, report.seconds = report.pages + 1, report.seconds + diagnostics.seconds
            if written_at >= report.result_at:
                report.result_at, report.load = written_at, diagnostics.server_load
                report.boot_seconds = diagnostics.worker_boot_seconds
            if diagnostics.served_context_tokens:
                self._context_lengths[diagnostics.worker_config] = diagnostics.served_context_tokens

    def record(self, services: Services, name: str) -> None:
        if name not in services.config.models:
            return
        model = services.config.model_named(name)
        for report in self._reports.values():
            services.fleets.add_report(name, report)
        if tokens := self._context_lengths.get(model.config_id):
            services.fleets.report_context_length(name, model, tokens)
        if self._reports or self._any_read:
            services.fleets.note_results(name, any_read=self._any_read)
        services.queues.wake_dispatch(name)
        if self.any_requeued:
            services.queues.wake_dispatch(name, RETRY_DELAY_SECONDS + 1)


class Collector:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._feedback: dict[str, FleetFeedback] = defaultdict(FleetFeedback)

    def collect(self, message: ReadingWritten) -> None:
        services, key = self._services, message.key
        job_id, number = parse_reading_key(key)
        job = services.jobs.get(job_id)
        is_wanted = job is not None and next_step(job) is not Step.ERASE
        if is_wanted and key == text_layer_key(job_id, number):
            return  # From the page's own text layer, which split counts itself.
        page = services.pages.get(job_id, number) if is_wanted else None
        if page is None:
            services.files.delete_work(key)  # A late result of a deleted job.
            return
        try:
            result = load_reading(services, key)
        except InvalidReadingError:
            if page.state == "submitted" and key == page.latest_reading_key:
                crash = Crashed(
                    "its result was not valid", began_in_isolation(services, page), wrote_invalid_result=True
                )
                end_attempt(services, page, crash)
                self._feedback[page.model].any_requeued = True
            return
        if result:
            feedback = self._feedback[page.model]
            feedback.any_requeued |= not end_attempt(services, page, Read(key, result))
            # The event's time, not ours: a result that is collected late must not make a restarted worker warm.
            feedback.add(result, message.time.timestamp())

    def flush(self) -> None:
        for model, feedback in self._feedback.items():
            feedback.record(self._services, model)
