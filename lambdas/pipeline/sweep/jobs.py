"""Jobs that are unfinished, unannounced, or deleted and not yet erased: ask again for the step that is missing."""

import time
from functools import cache

from lambdas.model.job import Job
from lambdas.pipeline.delete import LATE_WRITES_SECONDS
from lambdas.pipeline.ingest import note_upload
from lambdas.pipeline.priority import lane_of
from lambdas.pipeline.sweep.each import check_each
from lambdas.services import Services, logger
from lambdas.stores.jobs import FIRST_CHECK_SECONDS
from lambdas.stores.queues import MESSAGES_AT_ONCE
from pagefleet.results.assembly import assemble
from pagefleet.schemas.reasons import Reason

_LONGEST_INTERVAL = 3600
_DAY = UPLOAD_WAIT_SECONDS = 86_400


def check_jobs(services: Services, stop_at: float) -> None:
    check_each(services.jobs.due_for_a_check(time.time()), JobChecks(services).check, stop_at)


class JobChecks:
    def __init__(self, services: Services) -> None:
        self._services, self._now = services, int(time.time())
        self._is_busy = cache(services.queues.is_busy)
        self._has_no_messages = cache(services.queues.has_no_pages)
        self._fleet, self._batch = cache(services.fleets.get), cache(services.batches.get)

    def check(self, job_id: str) -> None:
        jobs, job = self._services.jobs, self._services.jobs.get(job_id)
        if job is None:
            return
        if job.deleted_at:
            self._services.queues.ask_assemble(job.id)
            soonest, last = self._now + FIRST_CHECK_SECONDS, job.deleted_at + LATE_WRITES_SECONDS
            jobs.check_again(job, max(soonest, min(last, self._now + 3 * (self._now - job.deleted_at))))
        elif job.unannounced or not job.finished:
            # Less often as it ages, so that a backlog of a million files costs little to watch.
            interval = min(max(FIRST_CHECK_SECONDS, (self._now - job.created) / 4), _LONGEST_INTERVAL)
            jobs.check_again(job, self._now + interval, **self._restart(job))

    def _restart(self, job: Job) -> dict[str, object]:
        """Returns what to note on the job."""
        if job.finished:
            self._services.queues.ask_assemble(job.id)
            return {}
        if job.ready_to_assemble:
            # Waiting for a fallback is not being stuck, and that one is watched by itself.
            return {"stuck": None} if self._services.jobs.awaits_fallback(job) else self._ask_again(job, "assemble")
        if job.status == "awaiting_upload":
            self._check_upload(job)
            return {}
        return self._check_waiting_pages(job) if job.split_done else self._ask_again(job, "split")

    def _check_upload(self, job: Job) -> None:
        if note_upload(self._services, job.id):
            self._services.queues.ask_split(job.id)
        elif self._now - job.created > UPLOAD_WAIT_SECONDS:
            message = f"No file was uploaded within {UPLOAD_WAIT_SECONDS // 3600} hours. Make a new job."
            self._services.jobs.mark_upload_expired(job.id, Reason(code="upload_expired", message=message))
            self._services.queues.ask_assemble(job.id)

    def _ask_again(self, job: Job, step: str) -> dict[str, object]:
        services, max_wait = self._services, self._services.config.max_wait
        is_in_line = self._is_busy(step)  # Then its message is most likely still there, and nothing has failed.
        if is_in_line and self._now - job.created < _DAY:
            return {}
        since = (job.stuck_since if job.stuck == step and not is_in_line else None) or self._now
        if self._now - since > max(max_wait, _LONGEST_INTERVAL):
            logger.error("Gave up on a job", job_id=job.id, step=step)
            facts, code = job.facts(), "split_failed" if step == "split" else "assembly_failed"
            message = f"The {step} function failed on this job for {self._now - since} s. Its log names the cause."
            facts.error = Reason(code=code, message=message)
            if step == "assemble":
                services.jobs.mark_finished(assemble(facts, []), None)
                return {}
            services.jobs.mark_refused(facts)
            step = "assemble"
        (services.queues.ask_split if step == "split" else services.queues.ask_assemble)(job.id)
        return {"stuck": step, "stuck_since": since if job.stuck == step else self._now}

    def _check_waiting_pages(self, job: Job) -> dict[str, object]:
        services, model, max_wait = self._services, job.settings.model, self._services.config.max_wait
        if model not in services.config.models:
            return self._give_up(job, f"A deploy removed the model {model}.")
        if job.batch_id and (batch := self._batch(job.batch_id)) and (batch.held or batch.wanted == "paused"):
            return {"opened_at": self._now}  # Its owner's choice is no trouble of the fleet's.
        fleet = self._fleet(model)
        if self._now - max(job.opened_at, fleet.outcomes.reported_at, fleet.state.held_at) > max_wait:
            return self._give_up(job, f"No worker read any page within max_wait ({max_wait} s).")
        # A lost message shows only when the queue is empty. Behind a backlog, each page is queued again once a day.
        if not self._has_no_messages(model) and self._now - (job.requeued_at or job.created) < _DAY:
            return {}
        waiting = [page.number for page in services.pages.of_job(job.id) if page.state == "queued"]
        for start in range(0, len(waiting), MESSAGES_AT_ONCE):
            lane = lane_of(services, job, start)
            services.queues.queue_pages(model, lane, job.id, waiting[start : start + MESSAGES_AT_ONCE])
        return {"requeued_at": self._now}

    def _give_up(self, job: Job, cause: str) -> dict[str, object]:
        reason = Reason(code="fleet_unavailable", message=f"{cause} Redo the job when a fleet is there.")
        self._services.jobs.mark_ending(job.id, reason)
        self._services.queues.ask_assemble(job.id)
        return {}
