"""Fallbacks: another model reads a job's flagged pages again, in a child job, before the result is written."""

from collections.abc import Callable, Iterable

from lambdas.model.ids import derived_id
from lambdas.model.job import ChildJob, Job, Step, next_step
from lambdas.services import Services
from pagefleet.results.assembly import CANCELLED
from pagefleet.results.merge import merge_readings, pages_for_fallback
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.results import PageResult, Settings, failed_page


def awaits_fallback(services: Services, job: Job) -> bool:
    return (fallback := services.jobs.running_child(job)) is not None and _is_reading(fallback)


def job_to_assemble(services: Services, job: Job) -> Job:
    """A fallback's pages are assembled by its parent. If the parent has ended without them, the fallback is erased."""
    if isinstance(job, ChildJob) and job.is_fallback and not job.deleted_at:
        parent = services.jobs.get(job.parent_id)
        if parent and parent.is_running:
            return parent
        services.jobs.mark_deleted(job.id)
    return job


def merge_fallbacks(
    services: Services, job: Job, pages: PageSpool, results_of: Callable[[Job], Iterable[PageResult]]
) -> list[Job] | None:
    """Returns the fallbacks whose pages are now among `pages`, or None if the job must wait for one."""
    taken: list[Job] = []
    settings = job.settings.fallback
    while settings and (numbers := pages_for_fallback(pages.summaries)):
        fallback = services.jobs.get(derived_id(job.id, "fallback", settings.model))
        if fallback is None and any(one.stop_reason == CANCELLED for one in (job, *taken)):
            break
        fallback = fallback or _create(services, job, settings, numbers)
        if _is_reading(fallback):
            if job.stop_reason == CANCELLED:  # The cancel came before this fallback was attached.
                services.jobs.mark_stopped(fallback.id, CANCELLED)
                break
            services.jobs.attach_child(job, fallback.id)
            services.queues.request_step(fallback.id, Step.SPLIT, express=not job.low_priority)
            return None
        refused = fallback.error and [failed_page(number, settings.model, fallback.error) for number in numbers]
        merge_readings(pages, refused or results_of(fallback), settings)
        taken.append(fallback)
        settings = settings.fallback
    return taken


def _is_reading(fallback: Job) -> bool:
    return next_step(fallback) in (Step.SPLIT, Step.READ_PAGES)


def _create(services: Services, job: Job, settings: Settings, numbers: list[int]) -> Job:
    return services.jobs.create(
        ChildJob(
            **job.model_dump(include={"owner", "name", "file", "sha256", "has_password", "batch_id", "low_priority"}),
            id=derived_id(job.id, "fallback", settings.model),
            status="queued",
            settings=settings.model_copy(update={"pages": format_ranges(numbers), "fallback": None}),
            parent_id=job.id,
            is_fallback=True,
        )
    )
