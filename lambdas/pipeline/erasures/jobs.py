"""An erasure's search through its owner's jobs.

No index holds names or hashes, and the jobs of the first release would not be in one. So every job is looked at, and
erasures that wait together share one search.
"""

import time
from contextlib import suppress
from functools import partial
from itertools import islice

from lambdas.model.erasure import Erasure, reviews_erasure_id
from lambdas.model.job import Job
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.delete import delete_job
from lambdas.pipeline.erasures.batches import remove_row
from lambdas.services import Services
from lambdas.stores.leases import LeaseHeldError

# The ids of both together fit in an item.
JOBS_AT_ONCE, MOST_DELETING = 1000, 4000
_SEARCHED = " "
"""The cursor after the oldest job. It sorts before every position."""


def advance(services: Services, erasures: list[Erasure], stop_at: float) -> None:
    for erasure in erasures:
        _check_deleted(services, erasure)
    searching = [one for one in erasures if one.stage == "jobs" and not one.deleting]
    # One search at a time. Those that are requested meanwhile wait at its start, and so share the next.
    _search(services, [one for one in searching if one.cursor == searching[0].cursor], stop_at)


def _search(services: Services, erasures: list[Erasure], stop_at: float) -> None:
    if not erasures:
        return
    cursor, searching = erasures[0].cursor, erasures
    for erasure in erasures:
        # A hash erases the reviews even if the file is sent again before the search ends.
        if erasure.kind == "document" and erasure.sha256 and cursor is None:
            services.reviews.erase(erasure.owner, erasure.sha256)
    listed = services.jobs.listed(erasures[0].owner, cursor)
    while True:
        some = list(islice(listed, JOBS_AT_ONCE))
        found = [job for job in in_threads(services.jobs.get, [one.id for one in some]) if job and not job.deleted_at]
        for erasure in searching:
            erasure.cursor = some[-1].position if len(some) == JOBS_AT_ONCE else _SEARCHED
            ids = [job.id for job in found if erasure.finds(job)]
            if erasure.kind != "reviews":
                erasure.deleting, erasure.jobs = erasure.deleting + ids, erasure.jobs + len(ids)
            elif ids:
                erasure.enter("done")
        searching = [one for one in searching if one.stage == "jobs" and one.cursor != _SEARCHED]
        if not searching or time.monotonic() > stop_at or any(len(one.deleting) >= MOST_DELETING for one in searching):
            break
    for erasure in erasures:
        services.erasures.save(erasure)  # First, since a deleted job leaves the index and would not be found again.
        _check_deleted(services, erasure)


def _check_deleted(services: Services, erasure: Erasure) -> None:
    """Deletes the jobs that were found, and ends the stage once the last of them is erased."""
    if erasure.stage != "jobs" or not (erasure.deleting or erasure.cursor == _SEARCHED):
        return
    jobs = [job for job in in_threads(services.jobs.get, erasure.deleting) if job]
    in_threads(partial(delete_job, services), (job for job in jobs if not job.deleted_at))
    # Only the last jobs wait for their reviews, since the searches for earlier jobs' reviews are ahead of theirs.
    are_gone = in_threads(partial(_is_gone, services, with_reviews=erasure.cursor == _SEARCHED), jobs)
    waiting = {job.id for job, is_gone in zip(jobs, are_gone, strict=True) if not is_gone}
    for job in jobs if erasure.kind == "document" else ():
        if job.batch_id and job.id not in waiting:
            waiting.add(job.id)
            with suppress(LeaseHeldError):
                if remove_row(services, erasure, job.batch_id, job.name, job.id):
                    waiting.remove(job.id)
    erasure.deleting = sorted(waiting)
    if erasure.cursor == _SEARCHED and not waiting:
        if erasure.kind == "reviews" and erasure.sha256:
            services.reviews.erase(erasure.owner, erasure.sha256)
        erasure.enter("done" if erasure.kind == "reviews" else "rows")
    services.erasures.save(erasure)


def _is_gone(services: Services, job: Job, *, with_reviews: bool) -> bool:
    of_reviews = services.erasures.get(reviews_erasure_id(job)) if job.is_erased and with_reviews else None
    return job.is_erased and (of_reviews is None or of_reviews.stage == "done")
