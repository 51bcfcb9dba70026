"""What a caller sees of jobs and models."""

import time
from datetime import datetime

from lambdas.model.access import Caller, Right
from lambdas.model.job import Job, Step, next_step
from lambdas.pipeline.assemble.publish import result_was_replaced
from lambdas.scaling.wait_reason import wait_reason
from lambdas.services import Services
from pagefleet.errors import PagefleetError
from pagefleet.schemas.formats import files_of, is_in_a_folder
from pagefleet.schemas.jobs import JobView, ModelList, ModelView, PageCounts
from pagefleet.schemas.options import Options
from pagefleet.schemas.reasons import Reason

_WAITING = {
    Step.AWAIT_UPLOAD: Reason(code="upload", message="The file has not arrived yet."),
    Step.SPLIT: Reason(code="split", message="The file is waiting to be opened."),
    Step.AWAIT_DUPLICATE: Reason(code="duplicate", message="Another job is reading the same file."),
    Step.READ_PAGES: Reason(code="worker", message="No page is back yet. A cold worker takes minutes to start."),
    Step.ASSEMBLE: Reason(code="result", message="No more pages are to be read, and the result is being written."),
    Step.EXPORT_REVIEWS: Reason(code="result", message="The result's files are being written again, with a review."),
}


def job_view(services: Services, job: Job, *, urls_for: Caller | None = None) -> JobView:
    """A presigned URL is a right in itself, so the view has only those that the key may use."""
    child = services.jobs.child_of(job)
    redo = child if child and not child.is_fallback else None
    active = redo if redo and redo.is_running and job.finished else job
    view = JobView(
        id=job.id,
        name=job.name,
        key=job.owner,
        sha256=job.sha256,
        metadata=job.metadata,
        status="running" if next_step(active) is Step.EXPORT_REVIEWS else active.status,
        created_at=datetime.fromisoformat(job.created_at),
        settings=job.settings,
        pages=PageCounts(total=active.pages_total, done=active.pages_done, by_status=active.counts),
        waiting=_fallback_wait(services, child) if child and not job.finished else _why_it_waits(services, active),
        error=active.error if active.finished else None,
        flags=job.flags,
        risks=job.risks,
        revision=job.revision,
        redo_error=redo.error if redo and redo.finished else job.redo_error,
        export_errors=job.export_errors,
        result=job.result_prefix and f"s3://{services.files.documents_bucket}/{job.result_prefix}",
        out=job.shared_prefix and f"s3://{services.files.documents_bucket}/{job.shared_prefix}",
    )
    if urls_for and urls_for.may(Right.SUBMIT) and next_step(job) is Step.AWAIT_UPLOAD:
        view.upload = services.files.upload_form(job.id, services.config.limits.max_bytes)
    if urls_for and urls_for.may(Right.READ) and job.finished and not result_was_replaced(services.files, job):
        view.files = {name: services.files.result_url(f"{job.result_prefix}{name}") for name in job.files}
    return view


def file_name(services: Services, job: Job, wanted: str, name: str | None) -> str:
    """A file of the job's result, by its name or else by its format."""
    if name is not None:
        files = services.files
        if name in job.files or (
            is_in_a_folder(name) and files.look_up(files.documents_bucket, f"{job.result_prefix}{name}")
        ):
            return name
        raise PagefleetError("no_such_format", "The job has no such file. Its document.json lists them in `files`.")
    names = files_of(wanted, job.files)
    if len(names) > 1:
        raise PagefleetError("invalid_request", f"The job has several such files. Name one, as in ?file={names[0]}")
    if not names:
        cause = job.error or job.export_errors.get(wanted)
        why = f"it failed: {cause.message}" if cause else f"its files are {', '.join(job.files[-10:])}."
        raise PagefleetError("no_such_format", f"The job has no {wanted} result; {why}")
    return names[0]


def _fallback_wait(services: Services, fallback: Job) -> Reason:
    model = fallback.settings.model
    reading = Reason(code="fallback", message=f"The flagged pages are being read again by {model}.")
    return wait_reason(model, services.fleets.get(model), time.time()) or reading


def _why_it_waits(services: Services, job: Job) -> Reason | None:
    step, model = next_step(job), job.settings.model
    if step is Step.SPLIT and job.status == "running":
        step = Step.READ_PAGES  # Its first pages are read while the rest is split.
    if step is Step.READ_PAGES and (trouble := wait_reason(model, services.fleets.get(model), time.time())):
        return trouble
    return None if job.pages_done and not job.is_stopped else _WAITING.get(step)


def models_view(services: Services) -> ModelList:
    views = []
    for name in services.config.models:
        model = services.config.model_named(name)
        context_length = model.ctx and (services.fleets.get(name).served_context_length(model) or model.ctx)
        default = name == services.config.default_model
        views.append(ModelView(id=name, engine=model.engine, default=default, max_model_len=context_length))
        views[-1].settings = services.config.settings_for(Options(model=name))
    return ModelList(data=views)
