"""Which of a model's two priority queues a page first waits in."""

from lambdas.model.job import Job
from lambdas.services import Services
from pagefleet.cloud.names import BACKLOG, NORMAL


def priority_of(services: Services, job: Job, pages_before: int) -> str:
    """As many pages as the whole fleet reads at once go first, ahead of the rest of long documents and of batches."""
    fleet = services.config.models[job.settings.model].fleet
    return NORMAL if pages_before < fleet.slots and not job.batch_id else BACKLOG
