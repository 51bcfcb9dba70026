"""An output prefix belongs to one key name, so that no key overwrites another's results or gets a URL for them."""

from lambdas.model.batch import Batch, Progress
from lambdas.model.objects import S3Object
from lambdas.pipeline.assemble.publish import job_that_wrote
from lambdas.pipeline.common.threads import in_threads
from lambdas.services import Services
from lambdas.stores.out_claims import Claim
from pagefleet.cloud.names import BATCH_REPORT, BATCH_RESULTS
from pagefleet.errors import PagefleetError
from pagefleet.exports.report import JSON, REPORT_FILES

_CLAIM_ATTEMPTS = 5
# How far S3's clock may be ahead of a function's.
_CLOCK_SKEW_SECONDS = 2


def claim_out(services: Services, batch: Batch) -> None:
    """Raises if another name has a batch there, inside it or around it. A dry run is checked, and claims nothing."""
    if not _chose_its_out(batch):
        return
    _adopt_released_batches(services)
    claims = services.out_claims
    for _ in range(_CLAIM_ATTEMPTS):
        revision = claims.revision(batch.out)  # First, so that a claim which the check misses makes the write fail.
        if any(claim.owner != batch.owner for claim in claims.overlapping(batch.out)):
            message = "A key with another name has a batch in that `out`, inside it or around it. Choose another."
            raise PagefleetError("out_taken", message)
        if batch.mode == "estimate" or claims.add(Claim(batch.id, batch.owner, batch.out), revision):
            return
    raise PagefleetError("internal_error", "Many batches are being started in that folder at once. Try again.")


def may_sign_report(services: Services, batch: Batch, progress: Progress) -> bool:
    """Two names share a prefix only if the first release let them. Either might be writing, so neither gets a URL."""
    if not _chose_its_out(batch):
        return True
    _adopt_released_batches(services)
    owners = {claim.owner for claim in services.out_claims.overlapping(batch.out) if claim.out == batch.out}
    return owners == {batch.owner} and not report_was_replaced(services, batch, progress)


def report_was_replaced(services: Services, batch: Batch, progress: Progress) -> bool:
    """Whether another batch has written its own report over this one's, which its last step wrote."""
    if not (_chose_its_out(batch) and progress.is_over and progress.rate_samples):
        return False
    report = services.files.look_up(services.files.documents_bucket, batch.report_key(JSON))
    return report is not None and report.modified_at > progress.rate_samples[-1][0] + _CLOCK_SKEW_SECONDS


def check_is_no_foreign_result(services: Services, owner: str, file: S3Object) -> None:
    """A job reads only the version that is checked here. Scans in another name's `out` stay readable."""
    if file.bucket != services.files.documents_bucket:
        return
    writer = services.jobs.get(job_id) if (job_id := job_that_wrote(file)) else None
    # A copy elsewhere keeps its S3 metadata, but whoever may write to the bucket has put it there to be read.
    is_foreign = writer and writer.owner != owner and file.key.startswith(writer.shared_prefix or "")
    if is_foreign or file.key.endswith(tuple(f"/{BATCH_REPORT}{name}" for name in REPORT_FILES)):
        raise PagefleetError("source_not_allowed", "That source is a batch's report, or another key's result.")


def _chose_its_out(batch: Batch) -> bool:
    """The default prefix holds the batch's id, and no other batch may write there."""
    return not batch.out.startswith(BATCH_RESULTS)


def _adopt_released_batches(services: Services) -> None:
    """The first release stored no claims. They are added once for each key name, before any claim is looked at."""
    for owner in sorted(services.api_keys.names() - services.out_claims.adopted_owners()):
        batches = filter(None, in_threads(services.batches.get, [one.id for one in services.batches.listed(owner)]))
        in_threads(
            services.out_claims.adopt, (one for one in batches if _chose_its_out(one) and one.mode != "estimate")
        )
        services.out_claims.mark_adopted(owner)
