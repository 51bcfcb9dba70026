"""The names that the stack and its Lambdas must agree on: key prefixes, indexes, queues, metrics and time limits."""

import hashlib
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

# In the documents bucket, which is the user's.
INBOX = "inbox/"
INBOX_RESULTS = "results/"
JOB_RESULTS = "jobs/"
BATCH_RESULTS = "batches/"
REVIEWS = "_reviews/"  # Users may have a folder called reviews/, and no batch reads or writes under this one.
BATCH_REPORT = "_report/"
"""Under each batch's own prefix."""

# In the work bucket, where every key is generated.
UPLOADS = "uploads/"
PAGES = "pages/"
READINGS = "readings/"
ISOLATION_MARKERS = "turns/"
PASSWORDS = "passwords/"
REPORTS = "reports/"
MISTRAL_FILES = "files/"

ITEM_VERSION = 1
BY_OWNER_INDEX = "by_owner"
IN_FLIGHT_INDEX = "in_flight"
WATCHED_INDEX = "watched"

# Each model's priority queues: of HTTPS jobs, of the inbox, and of batches and the rest of long documents.
NORMAL, INBOX_PAGES, BACKLOG = PRIORITIES = ("pages", "inbox", "backlog")

# Each function's timeout. A lease lasts as long, so it cannot run out under a holder that still runs.
TIMEOUT_SECONDS = {
    "api": 29,
    "split": 900,
    "dispatch": 60,
    "collect": 60,
    "assemble": 900,
    "sweep": 55,
    "endpoints": 240,
    "webhooks": 180,
    "mistral": 900,
}
# The pipeline's functions that a queue feeds, and the fewest of each that Lambda can be told to run at once.
CONSUMERS = ("split", "dispatch", "collect", "assemble")
LEAST_CONCURRENCY = 2
# One invocation at a time claims a model's pages, so no setting lifts this. See docs/throughput.md.
MODEL_PAGES_A_SECOND = 260
# The functions that open users' files have lambda_memory_mb. Most others have the least that the pipeline works with.
FILE_OPENERS = ("split", "assemble")
LEAST_MEMORY_MB = 512

# How often a message is delivered before it becomes a dead letter.
MOST_DELIVERIES = 10

WEBHOOK_SECRET_PREFIX = "whsec_"

ENDPOINT_TYPE = "Custom::RunpodEndpoint"
# In a RunPod endpoint's environment: which resource of which stack owns it.
ENDPOINT_TAG_VARIABLE = "PAGEFLEET_ENDPOINT"

METRICS_NAMESPACE = EVENT_SOURCE = "pagefleet"


class Metric(StrEnum):
    PAGES = "Pages"
    LOOPED = "PagesLooped"
    WAITING = "PagesWaiting"
    IN_FLIGHT = "PagesInFlight"
    WARM = "WorkersWarm"
    BOOTING = "WorkersBooting"
    UNUSED = "WorkersWithoutPages"
    OVER_BUDGET = "OverDailyBudget"
    PAUSED = "Paused"
    STALLED = "Stalled"
    SILENCE = "SecondsWithoutResult"

    @staticmethod
    def of_status(status: str) -> str:
        return "Pages" + status.title().replace("_", "")


def page_queue(model: str, priority: str) -> str:
    return f"{priority}/{model}"


def express_queue(consumer: str) -> str:
    """It gets a copy of each message of an HTTPS job, which split and assemble look for when they are behind."""
    return f"{consumer}-express"


def stack_name(stage: str) -> str:
    return f"pagefleet-{stage}"


def endpoint_tag(stack_id: str, logical_id: str) -> str:
    return hashlib.sha256(f"{stack_id} {logical_id}".encode()).hexdigest()[:12]


def runpod_secret_name(stage: str) -> str:
    return f"pagefleet/{stage}/runpod-api-key"


def webhook_secret_name(stage: str, webhook: str) -> str:
    return f"pagefleet/{stage}/webhooks/{webhook}"


@dataclass(frozen=True)
class EcrRepository:
    account: str
    region: str
    name: str

    @classmethod
    def of(cls, image: str) -> Self | None:
        match = re.match(r"(\d{12})\.dkr\.ecr\.([a-z0-9-]+)\.amazonaws\.com/([^:@]+)", image)
        return cls(*match.groups()) if match else None

    @property
    def arn(self) -> str:
        return f"arn:aws:ecr:{self.region}:{self.account}:repository/{self.name}"

    @property
    def host(self) -> str:
        return f"{self.account}.dkr.ecr.{self.region}.amazonaws.com"
