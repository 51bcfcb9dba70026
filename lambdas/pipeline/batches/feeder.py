"""Keeping a bounded number of a batch's files in the pipeline."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from lambdas.model.batch import Batch, Entry, Progress
from lambdas.model.job import Job, Step
from lambdas.model.objects import S3Object
from lambdas.pipeline.batches.ledger import file_fingerprint, record_of, reusable_entry, with_failed_redo
from lambdas.pipeline.batches.listing import list_some, why_skipped
from lambdas.pipeline.batches.sample import measure, sampled_files
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.dispatch.budget import BudgetTracker
from lambdas.pipeline.ingest import start_batch_file
from lambdas.pipeline.reprocess.redo import start_redo
from lambdas.services import Services
from pagefleet.cloud.names import BACKLOG
from pagefleet.errors import PagefleetError
from pagefleet.exports.report.records import FileRecord
from pagefleet.results.assembly import CANCELLED
from pagefleet.schemas.jobs import ExportRequest, RedoRequest
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Settings

# So many files are active for each of the fleet's slots, which is some minutes' work if each has one page.
_FILES_A_SLOT, _LEAST_ACTIVE, _MOST_ACTIVE = 8, 200, 5000
_MOST_BYTES_A_STEP = 2 * 2**30
_LISTINGS_A_STEP = 5
_WORKING_SECONDS = 120
_NOT_REACHED = Reason(code="cancelled", message="The batch was cancelled before it came to this file.")
_JOB_GONE = Reason(code="not_found", message="Its job has been deleted.")


class Feeder:
    def __init__(self, services: Services, batch: Batch, progress: Progress) -> None:
        self._services, self._batch, self._progress = services, batch, progress
        self._stop_at = time.monotonic() + _WORKING_SECONDS
        self._running: list[Job] = []
        """The active jobs, and the redos or fallbacks that they wait for."""

    @cached_property
    def _settings(self) -> Settings:
        return self._services.config.settings_for(self._batch.options)

    @cached_property
    def _password(self) -> str | None:
        return self._services.files.password_of(self._batch.id) if self._batch.has_password else None

    def record_finished(self) -> None:
        progress, jobs = self._progress, self._services.jobs
        found = [job for job in in_threads(jobs.get, progress.active) if job]
        progress.active, progress.pages_of_active, finished = [], 0, []
        for job, redo in zip(found, in_threads(jobs.running_child, found), strict=True):
            if running := [one for one in (job, redo) if one and one.is_running]:
                self._running += running
                progress.active.append(job.id)
                progress.pages_of_active += running[0].pages_done
            else:
                finished.append(job)
                progress.pages_of_finished += self._pages_read(job)
                if self._batch.sample:
                    measure(self._services, progress, job)
        self._count(in_threads(self._record, finished))

    def _pages_read(self, job: Job) -> int:
        if self._batch.mode == "redo":
            return 0 if job.redo_error else job.pages_redone
        return job.pages_done - job.counts.get("not_read", 0) if job.pages_read is None else job.pages_read

    def _record(self, job: Job) -> Entry:
        earlier = self._services.batches.entry(self._batch, job.name) if self._batch.mode == "redo" else None
        # A stopped job's result may be complete only thanks to the pages that other settings have read.
        fingerprint = earlier.fingerprint if earlier else (not job.stop_reason and job.file_fingerprint) or ""
        entry = Entry(record=record_of(self._services, job), run=self._batch.run, fingerprint=fingerprint)
        return self._save(with_failed_redo(entry, job.redo_error) if earlier and job.redo_error else entry)

    def _save(self, entry: Entry) -> Entry:
        self._services.batches.save_entry(self._batch, entry)
        return entry

    def _count(self, entries: Sequence[Entry]) -> None:
        self._progress.files = dict(Counter(self._progress.files) + Counter(one.record.outcome for one in entries))

    def feed(self) -> None:
        """Once cancelled it starts nothing, but lists to the end so that the report names every file."""
        batch, progress, most_bytes = self._batch, self._progress, _MOST_BYTES_A_STEP
        if progress.is_fed or ((batch.wanted != "running" or batch.held) and not progress.cancelled):
            return
        if batch.sample and not (progress.is_counted or progress.cancelled):
            return
        fleet = self._services.config.models[self._settings.model].fleet
        most_active = min(_MOST_ACTIVE, max(_LEAST_ACTIVE, _FILES_A_SLOT * fleet.slots))
        # Long files fill the fleet with few, and those that are not yet split may be long.
        unread = sum((job.pages_total or _FILES_A_SLOT) - job.pages_done for job in self._running)
        most_active = most_active if unread < _FILES_A_SLOT * most_active else 0
        for _ in range(_LISTINGS_A_STEP):
            room = 1 if progress.cancelled else most_active - len(progress.active)
            if progress.is_fed or room < 1 or most_bytes <= 0 or time.monotonic() > self._stop_at:
                return
            most_bytes -= self._feed_redos(room) if batch.mode == "redo" else self._feed_files(room, most_bytes)

    def _feed_files(self, room: int, most_bytes: int) -> int:
        """Returns the bytes of the files that it started."""
        progress = self._progress
        if self._batch.sample:
            files, following = sampled_files(self._services, self._batch, progress)
        else:
            files, following = list_some(self._services, self._batch, progress.fed_to or "")
        entries = in_threads(self._without_reading, files)
        fresh = [index for index, entry in enumerate(entries) if entry is None]
        sizes = list(accumulate((files[index].size for index in fresh), initial=0))
        taken = [index for rank, index in enumerate(fresh[:room]) if sizes[rank] < most_bytes]
        end = fresh[len(taken)] if len(taken) < len(fresh) else len(files)
        progress.active += in_threads(self._start, [files[index] for index in taken])
        self._keep([entry for entry in entries[:end] if entry])
        progress.fed_to = following if end == len(files) else files[end - 1].key
        progress.is_fed = progress.fed_to is None
        return sizes[len(taken)]

    def _without_reading(self, file: S3Object) -> Entry | None:
        name = self._batch.name_of(file.key)
        if not (reason := why_skipped(self._services, self._batch, file)):
            unchanged = reusable_entry(self._services, self._batch, name, file, self._settings)
            if unchanged or not self._progress.cancelled:
                return unchanged
        return Entry(
            record=FileRecord(name=name, outcome="skipped", reason=reason or _NOT_REACHED), run=0, fingerprint=""
        )

    def _keep(self, entries: list[Entry]) -> None:
        self._progress.unchanged += sum(entry.record.outcome != "skipped" for entry in entries)
        self._count(in_threads(self._save, [entry.model_copy(update={"run": self._batch.run}) for entry in entries]))

    def _start(self, file: S3Object) -> str:
        fingerprint = file_fingerprint(file, self._settings)
        return start_batch_file(self._services, self._batch, file, self._settings, fingerprint, self._password)

    def _feed_redos(self, room: int) -> int:
        batch, progress = self._batch, self._progress
        listed = self._services.batches.entries(batch, progress.fed_to, 1000)
        current = [entry for entry in listed if entry.run >= batch.run - 1]
        flagged = [entry for entry in current if self._is_to_be_redone(entry.record) and not progress.cancelled][:room]
        current = current[: current.index(flagged[-1]) + 1] if len(flagged) == room else current
        starts = in_threads(self._start_redo, flagged)
        progress.active += [one for one in starts if isinstance(one, str)]
        tried = {entry.record.name for entry in flagged}
        refused = [one for one in starts if isinstance(one, Entry)]
        self._keep(refused + [entry for entry in current if entry.record.name not in tried])
        progress.is_fed = not listed
        progress.fed_to = (current if len(flagged) == room else listed)[-1].record.name if listed else None
        return 0

    def _is_to_be_redone(self, record: FileRecord) -> bool:
        if self._batch.exports:
            return bool(record.result and record.pages) and record.outcome != "failed"
        return bool(record.flags)

    def _start_redo(self, entry: Entry) -> str | Entry:
        """The job's id, or the entry with why it cannot be redone."""
        batch, job = self._batch, self._services.jobs.get(entry.record.job_id or "")
        if job is None or job.deleted_at:
            return with_failed_redo(entry, _JOB_GONE)
        request = (
            ExportRequest(formats=batch.exports, password=self._password)
            if batch.exports
            else RedoRequest(options=batch.options.model_copy(update={"password": self._password}))
        )
        try:
            start_redo(self._services, job, request, f"{batch.id} {batch.run}", batch.id)
        except PagefleetError as error:
            return with_failed_redo(entry, error.reason)
        return job.id

    def cancel(self) -> None:
        services, stopping = self._services, [job for job in self._running if job.stop_reason is None]
        models = {job.settings.model for job in stopping}
        at_runpod = {page.job_id for model in models for page in services.pages.in_flight(model)}

        def stop(job: Job) -> None:
            services.jobs.mark_stopped(job.id, CANCELLED)
            if job.id in at_runpod:
                services.queues.request_cancel(job.settings.model, job.id)
            services.queues.request_step(job.id, Step.ASSEMBLE)

        in_threads(stop, stopping)

    def release_held_pages(self) -> None:
        """Queue again as many of the pages that dispatch refused as the budget has room for."""
        services, batch, progress = self._services, self._batch, self._progress
        progress.budget_that_ran_out = None
        if not batch.held or batch.wanted != "running":
            return
        waiting = [job for job in self._running if job.pages_done < (job.pages_total or 0)]
        models = {job.settings.model for job in waiting} & set(services.config.models)
        budgets = {model: BudgetTracker(services, model, services.fleets.get(model).state) for model in models}
        rooms = {model: budget.room_for(batch) for model, budget in budgets.items()}
        if models and all(room < 1 for room in rooms.values()):
            is_reading = any(budget.in_flight[batch.id] for budget in budgets.values())
            progress.budget_that_ran_out = None if is_reading else batch.budget_usd
            return
        services.batches.change(batch, held=False)  # First, since dispatch may refuse these again.
        for job in (job for job in waiting if job.settings.model in models):
            numbers = [page.number for page in services.pages.of_job(job.id) if page.state == "queued"]
            model = job.settings.model
            services.queues.queue_pages(model, BACKLOG, job.id, numbers[: max(0, rooms[model])])
            rooms[model] -= len(numbers)
        if any(room < 0 for room in rooms.values()):
            services.batches.change(batch, held=True)
        for model in models:
            services.queues.wake_dispatch(model)
