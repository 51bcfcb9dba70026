"""The IAM permissions of each function. The local stack enforces this table on every call."""

from dataclasses import dataclass, field

from pagefleet.cloud.names import (
    BATCH_REPORT,
    BATCH_RESULTS,
    BY_OWNER_INDEX,
    IN_FLIGHT_INDEX,
    INBOX,
    INBOX_RESULTS,
    ISOLATION_MARKERS,
    JOB_RESULTS,
    MISTRAL_FILES,
    PAGES,
    PASSWORDS,
    READINGS,
    REPORTS,
    REVIEWS,
    UPLOADS,
    WATCHED_INDEX,
)
from pagefleet.schemas.formats import FOLDERS, RESULT_FILE

GET, PUT, DELETE = "s3:GetObject", "s3:PutObject", "s3:DeleteObject"
PAGE_QUEUES = "pages"
# A batch may write its results under any prefix, so access is limited by file name instead.
FILES_IN_FOLDERS = [f"*/{folder}page-" for folder in FOLDERS]
BATCH_FILES = ["*/document.", *FILES_IN_FOLDERS, f"*/{BATCH_REPORT}"]


@dataclass(frozen=True)
class Access:
    items: dict[str, list[str]]
    """For each DynamoDB action, the kinds of item (partition key prefixes) that it is allowed on."""
    indexes: list[str] = field(default_factory=list)
    documents: dict[str, list[str]] = field(default_factory=dict)
    """For each S3 action, its key prefixes. A presigned URL has the permissions of the function that signs it."""
    work: dict[str, list[str]] = field(default_factory=dict)
    lists_work_bucket: bool = False
    """Allows listing the work bucket. Without that, S3 answers a missing key with 403 instead of 404."""
    reads_sources: bool = False
    lists_sources: bool = False
    sends_to: list[str] = field(default_factory=list)
    counts: list[str] = field(default_factory=list)
    """The queues whose length it may ask for."""
    lists: list[str] = field(default_factory=list)
    """The prefixes of the documents bucket that it may list."""
    receives_pages: bool = False
    calls_runpod: bool = False
    puts_events: bool = False
    signs_webhooks: bool = False

    @property
    def writes_documents(self) -> bool:
        return PUT in self.documents


ACCESS = {
    "api": Access(
        items={
            "GetItem": ["job", "key", "fleet", "batch", "out", "erasure"],
            "Query": ["fleet", "out"],
            "PutItem": ["job", "out"],
            "UpdateItem": ["job", "fleet", "batch", "reviewed", "out", "erasure"],
        },
        indexes=[BY_OWNER_INDEX, IN_FLIGHT_INDEX],
        documents={GET: [INBOX, INBOX_RESULTS, JOB_RESULTS, REVIEWS, *BATCH_FILES], PUT: [REVIEWS]},
        work={GET: [UPLOADS], PUT: [UPLOADS, PASSWORDS]},
        reads_sources=True,
        sends_to=["split", "dispatch", "assemble"],
        counts=[PAGE_QUEUES, "split", "collect", "assemble"],
    ),
    "split": Access(
        items={
            "GetItem": ["job", "reusable"],
            "BatchGetItem": ["reusable"],
            "PutItem": ["job"],
            "UpdateItem": ["job", "lease", "fleet", "fingerprint", "claim"],
        },
        documents={GET: [INBOX, f"*/{RESULT_FILE}"]},
        work={GET: [UPLOADS, PASSWORDS], PUT: [PAGES, READINGS], DELETE: [UPLOADS, PASSWORDS]},
        lists_work_bucket=True,
        lists=[INBOX],
        reads_sources=True,
        sends_to=[PAGE_QUEUES, "split", "dispatch", "assemble"],
    ),
    "dispatch": Access(
        items={
            "GetItem": ["job", "fleet", "batch", "spend"],
            "BatchGetItem": ["job"],
            "Query": ["fleet"],
            "UpdateItem": ["job", "lease", "fleet", "batch", "spend"],
        },
        indexes=[IN_FLIGHT_INDEX],
        work={GET: [PAGES], PUT: [READINGS, ISOLATION_MARKERS]},
        sends_to=[PAGE_QUEUES, "dispatch", "assemble"],
        counts=[PAGE_QUEUES],
        receives_pages=True,
        calls_runpod=True,
    ),
    "collect": Access(
        items={"GetItem": ["job"], "BatchGetItem": ["job"], "UpdateItem": ["job", "fleet"]},
        work={GET: [READINGS, ISOLATION_MARKERS], DELETE: [READINGS]},
        lists_work_bucket=True,
        sends_to=[PAGE_QUEUES, "split", "dispatch", "assemble"],
    ),
    "assemble": Access(
        items={
            "GetItem": ["job", "batch", "fleet", "reusable", "reviewed", "erasure"],
            "Query": ["job", "batch"],
            "PutItem": ["job"],
            "UpdateItem": ["job", "lease", "batch", "reusable", "fingerprint", "out", "erasure"],
            "DeleteItem": ["job", "reusable", "reviewed", "batch"],
        },
        indexes=[IN_FLIGHT_INDEX, BY_OWNER_INDEX, WATCHED_INDEX],
        documents={
            GET: [INBOX, INBOX_RESULTS, JOB_RESULTS, REVIEWS, *BATCH_FILES],
            PUT: [INBOX_RESULTS, JOB_RESULTS, *BATCH_FILES],
            DELETE: [INBOX, INBOX_RESULTS, JOB_RESULTS, REVIEWS, *BATCH_FILES],
        },
        work={
            GET: [UPLOADS, PASSWORDS, READINGS, REPORTS, MISTRAL_FILES],
            PUT: [PASSWORDS, REPORTS],
            DELETE: [UPLOADS, PASSWORDS, PAGES, READINGS, ISOLATION_MARKERS, REPORTS, MISTRAL_FILES],
        },
        lists_work_bucket=True,
        reads_sources=True,
        lists_sources=True,
        lists=[*FILES_IN_FOLDERS, REVIEWS, INBOX_RESULTS, BATCH_RESULTS],
        sends_to=[PAGE_QUEUES, "split", "dispatch", "assemble", "webhooks"],
        puts_events=True,
    ),
    "sweep": Access(
        items={
            "GetItem": ["job", "fleet", "inbox", "batch"],
            "Query": ["job"],
            "UpdateItem": ["job", "fleet", "inbox"],
        },
        indexes=[IN_FLIGHT_INDEX, WATCHED_INDEX],
        work={GET: [UPLOADS, PAGES, READINGS, ISOLATION_MARKERS], DELETE: [UPLOADS]},
        lists_work_bucket=True,
        lists=[INBOX],
        sends_to=[PAGE_QUEUES, "split", "dispatch", "assemble"],
        counts=[PAGE_QUEUES, "split", "assemble"],
        calls_runpod=True,
    ),
    "webhooks": Access(items={}, signs_webhooks=True),
    "mistral": Access(
        items={
            "GetItem": ["job", "key", "fleet", "call"],
            "PutItem": ["job"],
            "UpdateItem": ["job", "call", "fingerprint"],
        },
        documents={GET: [JOB_RESULTS]},
        work={GET: [UPLOADS, MISTRAL_FILES], PUT: [UPLOADS, MISTRAL_FILES], DELETE: [MISTRAL_FILES]},
    ),
}
