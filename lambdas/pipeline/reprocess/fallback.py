"""A second opinion on a job's flagged pages: a redo that begins by itself, before the result is written."""

from collections.abc import Callable, Iterable

from lambdas.model.ids import derived_id
from lambdas.model.job import Job
from lambdas.services import Services
from pagefleet.results.assembly import CANCELLED
from pagefleet.results.merge import pages_for_fallback, take_in
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.results import PageResult, Settings, failed_page


def take_in_fallbacks(
    services: Services, job: Job, pages: PageSpool, results_of: Callable[[Job], Iterable[PageResult]]
) -> list[Job] | None:
    """Returns the fallbacks whose pages are now among `pages`, or None if the job must wait for one."""
    taken: list[Job] = []
    settings = job.settings.fallback
    while settings and (numbers := pages_for_fallback(pages.summaries)):
        fallback = services.jobs.get(derived_id(job.id, "fallback", settings.model))
        if fallback is None and any(one.ending == CANCELLED for one in (job, *taken)):
            break
        fallback = fallback or _create(services, job, settings, numbers)
        if fallback.is_running and not fallback.ready_to_assemble:
            if job.ending == CANCELLED:  # The cancel came before it could see this one.
                services.jobs.mark_ending(fallback.id, CANCELLED)
                break
            services.jobs.begin_redo(job, fallback.id)
            services.queues.ask_split(fallback.id)
            return None
        refused = fallback.error and [failed_page(number, settings.model, fallback.error) for number in numbers]
        take_in(pages, refused or results_of(fallback), settings)
        taken.append(fallback)
        settings = settings.fallback
    return taken


def _create(services: Services, job: Job, settings: Settings, numbers: list[int]) -> Job:
    return services.jobs.create(
        Job(
            **job.model_dump(include={"owner", "name", "file", "sha256", "has_password", "batch_id", "unhurried"}),
            id=derived_id(job.id, "fallback", settings.model),
            status="queued",
            settings=settings.model_copy(update={"pages": format_ranges(numbers), "fallback": None}),
            redo_of=job.id,
            is_fallback=True,
        )
    )
