"""A worker has written a page's result: validate it, count it, and wake dispatch to fill the freed slot."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from lambdas.model.job import Job, Step, next_step
from lambdas.model.messages import Message, ReadingWritten
from lambdas.model.objects import parse_reading_key, text_layer_key
from lambdas.model.page import FinishedPage, Page
from lambdas.model.retry_policy import Crashed, Read
from lambdas.pipeline.common.attempts import began_in_isolation, count_pages, end_attempt, retry_or_finish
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
        services.queues.wake_dispatch_soon(name)
        if self.any_requeued:
            services.queues.wake_dispatch(name, RETRY_DELAY_SECONDS + 1)


class Collector:
    """An invocation's results are loaded side by side, and then counted together."""

    def __init__(self, services: Services, messages: Sequence[Message]) -> None:
        self._services = services
        self._keys = [one.key for one in messages if isinstance(one, ReadingWritten)]
        self._found: dict[tuple[str, int], tuple[Job, Page | None]] = {}
        self._lock, self._finished = Lock(), list[FinishedPage]()
        self._feedback: dict[str, FleetFeedback] = defaultdict(FleetFeedback)

    def prepare(self) -> None:
        pages = []
        for key in self._keys:
            with suppress(ValueError):  # It fails in `collect`, by itself.
                pages.append(parse_reading_key(key))
        self._found = self._services.pages.with_jobs(pages)

    def collect(self, message: ReadingWritten) -> None:
        services, key = self._services, message.key
        job_id, number = parse_reading_key(key)
        job, page = self._found.get((job_id, number), (None, None))
        is_wanted = job is not None and next_step(job) is not Step.ERASE
        if is_wanted and key == text_layer_key(job_id, number):
            return  # From the page's own text layer, which split counts itself.
        if page is None or not is_wanted:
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
                with self._lock:
                    self._feedback[page.model].any_requeued = True
            return
        if result is None:
            return
        finished = retry_or_finish(services, page, Read(key, result))
        with self._lock:
            self._finished += [finished] if finished else []
            self._feedback[page.model].any_requeued |= not finished
            # The event's time, not ours: a result that is collected late must not make a restarted worker warm.
            self._feedback[page.model].add(result, message.time.timestamp())

    def flush(self) -> None:
        if self._finished:
            count_pages(self._services, self._finished)
        for model, feedback in self._feedback.items():
            feedback.record(self._services, model)
