"""Which of a model's two queues a page first waits in."""

from lambdas.model.job import Job
from lambdas.services import Services
from pagefleet.cloud.names import BACKLOG, NORMAL


def lane_of(services: Services, job: Job, pages_before: int) -> str:
    """What the whole fleet reads in one go is a short document, and goes ahead of long ones and of batches."""
    fleet = services.config.models[job.settings.model].fleet
    return NORMAL if pages_before < fleet.slots and not job.batch_id else BACKLOG
