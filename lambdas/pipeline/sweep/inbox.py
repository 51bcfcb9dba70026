"""Files in the inbox whose event never came. Only a listing can find those, so each sweep lists a thousand keys."""

import time

from lambdas.model.objects import S3Object
from lambdas.pipeline.ingest import inbox_job_id
from lambdas.pipeline.sweep.each import check_each
from lambdas.services import Services, logger
from lambdas.stores.inbox import InboxScan
from pagefleet.documents.file_types import is_junk

# Younger objects are left to their events.
_SETTLED_SECONDS = 120
_STEP = 100
_LOOK_BACK_EVERY, _LOOK_BACK_SECONDS = 3600, 86_400


def check_inbox(services: Services, stop_at: float) -> None:
    settled = time.time() - _SETTLED_SECONDS
    current = services.inbox_scans.current()
    if current is None:
        services.inbox_scans.save(InboxScan(since=settled, until=settled, first=settled, looked_back_at=settled))
        return
    if services.queues.is_busy("split"):
        return
    if not current.after_key:
        current.until = settled

    def check(file: S3Object) -> None:
        if services.jobs.get(inbox_job_id(file)) is None:
            logger.warning("A file in the inbox had no job")
            services.queues.report_arrival(file)

    files, has_more = services.files.list_inbox(current.after_key)
    recent = [file for file in files if current.since <= file.modified_at < current.until and not is_junk(file.key)]
    for start in range(0, len(recent), _STEP):
        if not check_each(recent[start : start + _STEP], check, stop_at):
            services.inbox_scans.save(current)
            return
        current.after_key = recent[start : start + _STEP][-1].key
    if has_more:
        current.after_key = files[-1].key
    services.inbox_scans.save(current if has_more else _next_scan(current))


def _next_scan(done: InboxScan) -> InboxScan:
    """Some scans reach further back: S3 dates a multipart upload from its start, and our message may be lost too."""
    following = done.model_copy(update={"since": done.until, "after_key": ""})
    if done.until - done.looked_back_at >= _LOOK_BACK_EVERY:
        following.since, following.looked_back_at = (
            max(done.first, done.looked_back_at - _LOOK_BACK_SECONDS),
            done.until,
        )
    return following
