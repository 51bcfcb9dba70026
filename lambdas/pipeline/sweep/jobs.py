"""Jobs that are not done: request their next step again, and give up on one that stays stuck."""

import time
from functools import cache

from lambdas.model.job import Job, Step, next_step
from lambdas.pipeline.common.priority import priority_of
from lambdas.pipeline.delete import LATE_WRITES_SECONDS
from lambdas.pipeline.ingest import note_upload
from lambdas.pipeline.reprocess.fallback import awaits_fallback
from lambdas.pipeline.reprocess.plan import wake_if_free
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
        if job and next_step(job) is not Step.DONE:
            notes = self._restart(job)
            jobs.check_again(job, self._next_check(job), **notes)

    def _next_check(self, job: Job) -> float:
        """Less often as it ages, so that a backlog of a million files costs little to watch."""
        if job.deleted_at:
            soonest, last = self._now + FIRST_CHECK_SECONDS, job.deleted_at + LATE_WRITES_SECONDS
            return max(soonest, min(last, self._now + 3 * (self._now - job.deleted_at)))
        return self._now + min(max(FIRST_CHECK_SECONDS, (self._now - job.created) / 4), _LONGEST_INTERVAL)

    def _restart(self, job: Job) -> dict[str, object]:
        """Returns what to note on the job."""
        match step := next_step(job):
            case Step.AWAIT_UPLOAD:
                self._check_upload(job)
            case Step.AWAIT_DUPLICATE:
                wake_if_free(self._services, job.id)
            case Step.READ_PAGES:
                return self._check_waiting_pages(job)
            case Step.ASSEMBLE if awaits_fallback(self._services, job):
                return {"stuck": None}  # The fallback is watched as a job of its own.
            case Step.SPLIT | Step.ASSEMBLE:
                return self._request_again(job, step)
            case Step.EXPORT_REVIEWS | Step.NOTIFY | Step.ERASE:
                self._services.queues.request_next_step(job)
        return {}

    def _check_upload(self, job: Job) -> None:
        if note_upload(self._services, job.id):
            self._services.queues.request_step(job.id, Step.SPLIT)
        elif self._now - job.created > UPLOAD_WAIT_SECONDS:
            message = f"No file was uploaded within {UPLOAD_WAIT_SECONDS // 3600} hours. Make a new job."
            self._services.jobs.mark_upload_expired(job.id, Reason(code="upload_expired", message=message))
            self._services.queues.request_step(job.id, Step.ASSEMBLE)

    def _request_again(self, job: Job, step: Step) -> dict[str, object]:
        services, max_wait = self._services, self._services.config.max_wait
        is_queued = self._is_busy(step)  # Then its message is most likely still there, and nothing has failed.
        may_have_crashed_as_a_copy = not job.low_priority and job.attempts_at(step)
        if is_queued and not may_have_crashed_as_a_copy and self._now - job.created < _DAY:
            return {}
        since = (job.stuck_since if job.stuck == step and not is_queued else None) or self._now
        if self._now - since > max(max_wait, _LONGEST_INTERVAL):
            logger.error("Gave up on a job", job_id=job.id, step=step)
            facts, code = job.facts(), "split_failed" if step is Step.SPLIT else "assembly_failed"
            message = f"The {step} function failed on this job for {self._now - since} s. Its log names the cause."
            facts.error = Reason(code=code, message=message)
            if step is Step.ASSEMBLE:
                services.jobs.mark_finished(assemble(facts, []), None)
                return {}
            services.jobs.mark_refused(facts)
            step = Step.ASSEMBLE
        services.queues.request_step(job.id, step, express=not job.low_priority)
        return {"stuck": step.value, "stuck_since": since if job.stuck == step else self._now}

    def _check_waiting_pages(self, job: Job) -> dict[str, object]:
        services, model, max_wait = self._services, job.settings.model, self._services.config.max_wait
        if model not in services.config.models:
            return self._give_up(job, f"A deploy removed the model {model}.")
        if job.batch_id and (batch := self._batch(job.batch_id)) and (batch.held or batch.wanted == "paused"):
            return {"opened_at": self._now}  # A pause or a spent budget does not count towards max_wait.
        fleet = self._fleet(model)
        if self._now - max(job.opened_at, fleet.signals.reported_at, fleet.state.held_at) > max_wait:
            return self._give_up(job, f"No worker read any page within max_wait ({max_wait} s).")
        # A lost message shows only when the queue is empty. Behind a backlog, each page is queued again once a day.
        if not self._has_no_messages(model) and self._now - (job.requeued_at or job.created) < _DAY:
            return {}
        waiting = [page.number for page in services.pages.of_job(job.id) if page.state == "queued"]
        for start in range(0, len(waiting), MESSAGES_AT_ONCE):
            priority = priority_of(services, job, start)
            services.queues.queue_pages(model, priority, job.id, waiting[start : start + MESSAGES_AT_ONCE])
        return {"requeued_at": self._now}

    def _give_up(self, job: Job, cause: str) -> dict[str, object]:
        reason = Reason(code="fleet_unavailable", message=f"{cause} Redo the job when a fleet is there.")
        self._services.jobs.mark_stopped(job.id, reason)
        self._services.queues.request_step(job.id, Step.ASSEMBLE)
        return {}
