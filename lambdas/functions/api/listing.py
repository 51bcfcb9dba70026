"""Listing jobs and batches. No index holds names or metadata, so a request filters a bounded number of jobs."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from lambdas.functions.api.batches import batch_view
from lambdas.functions.api.views import job_view
from lambdas.model.access import Caller
from lambdas.model.job import Job
from lambdas.pipeline.common.threads import in_threads
from lambdas.services import Services
from lambdas.stores.listed import Listed
from pagefleet.schemas.batches import BatchList
from pagefleet.schemas.jobs import JobList, ListQuery
from pagefleet.schemas.metadata import composed

MOST_EXAMINED = 1000
_EXAMINED_AT_ONCE = 100
_BATCHES_LISTED = 50


def job_list(services: Services, caller: Caller, query: ListQuery, before: str | None) -> JobList:
    listed = _merged(services, caller, query.key, partial(services.jobs.listed, before=before))
    most = MOST_EXAMINED if query.has_filters else query.limit
    upcoming = list(islice(listed, most + 1))
    candidates = upcoming[:most]
    found = JobList(jobs=[], next_cursor=None)
    for start in range(0, len(candidates), _EXAMINED_AT_ONCE):
        some = [one.id for one in candidates[start : start + _EXAMINED_AT_ONCE]]
        for job in filter(None, in_threads(services.jobs.get, some)):
            # A job with a redo or a new review may be shown with another status than its own.
            may_match = _matches(job, query) and (
                job.child_id or job.review_due_since or query.allows_status(job.status)
            )
            if may_match and query.allows_status((view := job_view(services, job)).status):
                found.jobs.append(view)
            if len(found.jobs) == query.limit:
                found.next_cursor = job.id if job.id != upcoming[-1].id else None
                return found
    found.next_cursor = candidates[-1].id if len(candidates) < len(upcoming) else None
    return found


def batch_list(services: Services, caller: Caller, key_name: str | None) -> BatchList:
    latest = islice(_merged(services, caller, key_name, services.batches.listed), _BATCHES_LISTED)
    batches = filter(None, in_threads(services.batches.get, [one.id for one in latest]))
    return BatchList(batches=in_threads(partial(batch_view, services), (one for one in batches if not one.deleted_at)))


def _merged(
    services: Services, caller: Caller, key_name: str | None, listed_for: Callable[[str], Iterator[Listed]]
) -> Iterator[Listed]:
    owners = {caller.owner}
    if key_name:
        owners = {key_name} if caller.sees(key_name) else set()
    elif caller.sees_every_owner:
        owners |= services.api_keys.names() | services.config.inbox.owners()
    return heapq.merge(*map(listed_for, sorted(owners)), reverse=True)


def _matches(job: Job, query: ListQuery) -> bool:
    return (
        not job.deleted_at
        and composed(query.name or "").casefold() in composed(job.name).casefold()
        and (query.sha256 is None or query.sha256.lower() == job.sha256)
        and (query.metadata or {}).items() <= job.metadata.items()
    )
