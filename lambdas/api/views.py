"""What a caller sees of jobs and models."""

from datetime import datetime

from lambdas.api.fleets import hindrance
from lambdas.environment import Services
from lambdas.publishing import result_was_replaced
from lambdas.stores.jobs import Job
from pagefleet.jobs import JobView, ModelList, ModelView, PageCounts
from pagefleet.results import Reason

_WAITING = {
    "awaiting_upload": Reason(code="upload", message="The file has not arrived yet."),
    "queued": Reason(code="split", message="The file is waiting to be opened."),
    "running": Reason(code="worker", message="No page is back yet. A cold worker takes minutes to start."),
}


def job_view(services: Services, job: Job, *, with_urls: bool = True) -> JobView:
    view = JobView(
        id=job.id,
        name=job.name,
        status=job.status,
        created_at=datetime.fromisoformat(job.created_at),
        settings=job.settings,
        pages=PageCounts(total=job.pages_total, done=job.pages_done, by_status=job.counts),
        waiting=_why_it_waits(services, job),
        error=job.error if job.finished else None,
    )
    if with_urls and job.status == "awaiting_upload" and not job.stopped:
        view.upload = services.files.upload_form(job.id, services.config.limits.max_bytes)
    if with_urls and job.finished and not result_was_replaced(services.files, job):
        view.files = {name: services.files.result_url(f"{job.result_prefix}{name}") for name in job.files}
    return view


def _why_it_waits(services: Services, job: Job) -> Reason | None:
    if job.stopped:
        return (
            None
            if job.finished
            else Reason(code="result", message="The job is stopped, and its result is being written.")
        )
    model = job.settings.model
    if job.status == "running" and (trouble := hindrance(model, services.fleets.get(model))):
        return trouble
    return None if job.pages_done else _WAITING.get(job.status)


def models_view(services: Services) -> ModelList:
    views = []
    for name in services.config.models:
        model = services.config.model_named(name)
        window = model.ctx and (services.fleets.get(name).served_window(model) or model.ctx)
        default = name == services.config.default_model
        views.append(ModelView(id=name, engine=model.engine, default=default, max_model_len=window))
    return ModelList(data=views)
