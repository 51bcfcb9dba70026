"""Which S3 objects an API key may name as a source."""

from lambdas.services import Services
from pagefleet.cloud.names import BATCH_RESULTS, INBOX, INBOX_RESULTS, JOB_RESULTS, REVIEWS

OUR_PREFIXES = (INBOX_RESULTS, JOB_RESULTS, BATCH_RESULTS, REVIEWS)


def may_read(services: Services, owner: str, bucket: str, key: str) -> bool:
    if ".." in key.split("/") or bucket == services.files.work_bucket:
        return False
    if bucket == services.files.documents_bucket:
        if key.startswith(OUR_PREFIXES):
            return False
        if key.startswith(INBOX) and services.config.inbox.rule_for(key.removeprefix(INBOX))[0] != owner:
            return False
    return any(bucket == allowed and key.startswith(prefix) for allowed, prefix in services.config.source_prefixes())
