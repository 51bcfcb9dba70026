"""Open a job's file, copy each page out, and queue the pages. Safe to run again after a death at any point."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from lambdas.consuming import consume, created_object, work_on_job
from lambdas.environment import Services, logger, services
from lambdas.ingest import ingest
from lambdas.page_endings import fail_page
from lambdas.publishing import check_result_fits
from lambdas.stores.files import page_key
from lambdas.stores.jobs import Job
from lambdas.stores.queues import BATCH, JobMessage
from pagefleet.assembly import DocumentFacts
from pagefleet.deployment import BACKLOG, NORMAL
from pagefleet.documents import Document, check_size, file_sha256, open_document, pages_to_read
from pagefleet.errors import DocumentError, PageError


def handler(event: dict[str, Any], _context: object) -> Any:
    return consume(services(), "split", event, partial(_handle, services()))


def _handle(services: Services, body: str) -> None:
    """S3's events come here too: a function of their own would not fit a new account's concurrency."""
    message = json.loads(body)
    if "detail" not in message:
        split(services, JobMessage.model_validate(message).job_id)
        return
    for job_id in ingest(services, *created_object(body)):
        split(services, job_id)


def split(services: Services, job_id: str) -> None:
    work_on_job(services, "split", job_id, lambda job, deadly: _split_or_refuse(services, job, deadly))


def _split_or_refuse(services: Services, job: Job, deadly: bool) -> None:
    facts = job.facts()
    if not job.split_done:
        try:
            if deadly:
                message = "Opening the file ran out of time or memory, twice. Split it into smaller files."
                raise DocumentError("split_failed", message)
            _split(services, job, facts)
        except DocumentError as error:
            logger.info("Refused a file", job_id=job.id, code=error.code)
            facts.error = error.reason
            services.jobs.mark_refused(facts)
    if facts.error:
        services.queues.ask_assemble(job.id)


def _split(services: Services, job: Job, facts: DocumentFacts) -> None:
    assert job.file
    if job.settings.model not in services.config.models:
        message = f"A deploy has removed the model {job.settings.model}. Send the file again with another."
        raise DocumentError("unknown_model", message)
    check_result_fits(job)
    if job.file.size:  # An empty file is cheap to fetch, and then has its hash like any other.
        check_size(job.file.size, services.config.limits)
    # One fixed name: /tmp outlives a function that dies, and its copy must not fill the disk.
    path = Path(tempfile.gettempdir(), "pagefleet-source")
    try:
        services.files.download(job.file, path)
        facts.sha256 = file_sha256(path)
        with open_document(path, services.config.limits, job.password) as document:
            facts.page_count = document.page_count
            numbers = pages_to_read(document, job.settings.pages)
            services.jobs.mark_opened(job.id, facts.sha256, document.page_count, len(numbers))
            _fan_out(services, job, document, numbers)
    finally:
        path.unlink(missing_ok=True)
    services.jobs.mark_split(job.id)
    logger.info("Split a file", job_id=job.id, pages=len(numbers))


def _fan_out(services: Services, job: Job, document: Document, numbers: list[int]) -> None:
    model = job.settings.model
    fleet = services.config.models[model].fleet

    def store(number: int, page_file: bytes) -> None:
        services.files.put_work(page_key(job.id, number), page_file)
        services.pages.create(job.id, number, model)

    with ThreadPoolExecutor(BATCH) as uploads:
        for start in range(0, len(numbers), BATCH):
            storing = {}
            for number in numbers[start : start + BATCH]:
                try:
                    storing[number] = uploads.submit(store, number, document.page_file(number))
                except PageError as error:
                    services.pages.create(job.id, number, model)
                    fail_page(services, job.id, number, model, error.reason)
            for stored in storing.values():
                stored.result()
            if storing:
                # What the whole fleet reads in one go is a short document.
                lane = NORMAL if start < fleet.max_workers * fleet.pages_per_worker else BACKLOG
                services.queues.queue_pages(model, lane, job.id, list(storing))
            # The GPU need not wait for the end of a long file.
            if start % (10 * BATCH) == 0 or start + BATCH >= len(numbers):
                services.queues.wake_dispatch(model)
