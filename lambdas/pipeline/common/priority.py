"""Which of a model's priority queues a page first waits in."""

from lambdas.model.job import Job
from lambdas.services import Services
from pagefleet.cloud.names import BACKLOG, INBOX_PAGES, NORMAL


def priority_of(services: Services, job: Job, pages_before: int) -> str:
    """As many pages as the whole fleet reads at once go first, ahead of the rest of long documents and of batches."""
    if job.batch_id or pages_before >= services.config.models[job.settings.model].fleet.slots:
        return BACKLOG
    return INBOX_PAGES if job.low_priority else NORMAL
