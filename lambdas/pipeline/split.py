"""Open a job's file, copy each page out, and queue the pages. It resumes from its last checkpoint."""

import tempfile
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import IO

from lambdas.model.job import Job
from lambdas.model.objects import page_key, password_key, text_layer_key
from lambdas.model.retry_policy import Read, Unreadable
from lambdas.pipeline.assemble.export import scratch_folder
from lambdas.pipeline.assemble.publish import check_prefix_fits
from lambdas.pipeline.common.attempts import end_attempt
from lambdas.pipeline.common.priority import priority_of
from lambdas.pipeline.reprocess.plan import plan_reading
from lambdas.services import Services, logger
from lambdas.stores.queues import MESSAGES_AT_ONCE
from pagefleet.cloud.names import TIMEOUT_SECONDS
from pagefleet.documents import check_size, file_sha256, pages_to_read
from pagefleet.documents.sandboxed import SandboxedDocument, open_sandboxed
from pagefleet.errors import DocumentError, PageError
from pagefleet.results.assembly import DocumentFacts
from pagefleet.schemas.results import PageResult
from pagefleet.schemas.worker import StoredPage

CHECKPOINT_PAGES = 100
# After this, a new message continues the split. If Lambda stops that chain of messages, the sweep begins another.
WORKING_SECONDS = 400
# Beside other files. Until a file is opened, nothing shows that it is long.
_SHARED_SECONDS = 10
# A page that was begun in the working time may continue until then.
_LAST_PAGE_SECONDS = TIMEOUT_SECONDS["split"] - 90
# A larger page waits for its upload on the disk, and one that is larger still is uploaded before the next is copied.
_MOST_BYTES_IN_MEMORY, _MOST_BYTES_WAITING = 2**20, 32 * 2**20


def split(services: Services, job: Job, is_poison: bool, is_alone: bool) -> Job | None:
    """Returns the job if it has split the file to its end."""
    facts, done = job.facts(), None
    try:
        if is_poison:
            message = "Splitting the file ran out of time or memory again and again. Send it as smaller files."
            raise DocumentError("split_failed", message)
        if not (done := _split(services, job, facts, time.time() + (WORKING_SECONDS if is_alone else _SHARED_SECONDS))):
            return None
    except DocumentError as error:
        logger.info("Refused a file", job_id=job.id, code=error.code)
        facts.error = error.reason
        services.jobs.mark_refused(facts)
    # The result under a shared prefix may have exports that need the file, or be gone by the time it is needed.
    if job.has_password and not (job.needs_its_file_again or job.shared_prefix):
        services.files.delete_work(password_key(job.id))
    return done


def _split(services: Services, job: Job, facts: DocumentFacts, stop_at: float) -> Job | None:
    assert job.file
    if job.settings.model not in services.config.models:
        message = f"A deploy has removed the model {job.settings.model}. Send the file again with another."
        raise DocumentError("unknown_model", message)
    check_prefix_fits(job.shared_prefix)
    if job.file.size:  # An empty file is cheap to fetch, and then has its hash like any other.
        check_size(job.file.size, services.config.limits)
    with scratch_folder() as folder:
        path = folder / "source"
        services.files.download(job.file, path)
        facts.sha256 = job.sha256 or file_sha256(path)
        password = services.files.password_of(job.password_owner) if job.has_password else None
        resources = services.invocation.resources(_LAST_PAGE_SECONDS)
        with open_sandboxed(path, services.config.limits, password, resources) as document:
            facts.page_count = document.page_count
            if job.status != "queued":
                return _fan_out(services, job, document, job.page_numbers(), stop_at)
            plan = plan_reading(services, job, facts.sha256, pages_to_read(document, job.settings.pages), folder)
            if plan is None:
                return None
            services.jobs.mark_opened(facts, plan)
            return None if plan.copy_of else _fan_out(services, job, document, plan.pages, stop_at)


def _fan_out(
    services: Services, job: Job, document: SandboxedDocument, numbers: list[int], stop_at: float
) -> Job | None:
    model, now = job.settings.model, None
    may_coalesce = services.config.models[model].fleet.gather_seconds > 0
    with ThreadPoolExecutor(MESSAGES_AT_ONCE) as uploads:
        for start in range(job.pages_split, len(numbers), MESSAGES_AT_ONCE):
            some = numbers[start : start + MESSAGES_AT_ONCE]
            stored, count = _store_pages(services, job, document, some, uploads, stop_at)
            services.queues.queue_pages(model, priority_of(services, job, start), job.id, stored)
            end = start + count
            is_late, is_done = count < len(some) or time.time() > stop_at, end == len(numbers)
            is_checkpoint = is_late or is_done or end // CHECKPOINT_PAGES > start // CHECKPOINT_PAGES
            if is_checkpoint or start == 0:  # The GPU need not wait for the end of a long file.
                if may_coalesce and not job.low_priority:
                    services.fleets.note_interactive_work(model)
                wake = services.queues.wake_dispatch_soon if job.low_priority else services.queues.wake_dispatch
                wake(model, has_new_pages=True)
            if is_checkpoint:
                now = services.jobs.mark_split_so_far(job.id, end, done=is_done)
                if not is_done and (is_late or now is None or now.is_stopped):
                    return None
    logger.info("Split a file", job_id=job.id, pages=len(numbers))
    return now or services.jobs.get(job.id)


def _store_pages(
    services: Services, job: Job, document: SandboxedDocument, numbers: list[int], uploads: Executor, stop_at: float
) -> tuple[list[int], int]:
    """Returns the pages to queue, and how many were handled before the time was up, which is at least one."""

    def store(number: int, page_file: IO[bytes], passed_over: str | None) -> int:
        with page_file:
            page_file.seek(0)
            services.files.put_work(page_key(job.id, number), page_file)
        services.pages.create(job, number, passed_over)
        return number

    storing: list[Future[int]] = []
    count = 0
    for number in numbers:
        if count and time.time() > stop_at:  # On a fraction of a core, ten slow pages could outlast the function.
            break
        count += 1
        layer = document.text_layer(number) if job.settings.text_layer == "auto" else None
        if isinstance(layer, PageResult):
            key = text_layer_key(job.id, number)
            services.files.put_work(key, StoredPage(job_id=job.id, result=layer).model_dump_json().encode())
            end_attempt(services, services.pages.create(job, number), Read(key, layer))
            continue
        try:
            page_file = _copy_out(document, number)
        except PageError as error:
            end_attempt(services, services.pages.create(job, number, layer), Unreadable(error.reason))
            continue
        is_large = page_file.tell() > _MOST_BYTES_WAITING
        storing.append(uploads.submit(store, number, page_file, layer))
        if is_large:
            storing[-1].result()
    return [stored.result() for stored in storing], count


def _copy_out(document: SandboxedDocument, number: int) -> IO[bytes]:
    with ExitStack() as unless_copied:
        page_file = unless_copied.enter_context(tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY))
        document.write_page_file(number, page_file)
        unless_copied.pop_all()
    return page_file
