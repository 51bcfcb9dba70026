"""A step of every unfinished erasure. The sweep requests one each minute, and each does a bounded amount of work.

An erasure has four stages: its owner's jobs, the rows in their ledgers, the reports that are made from those, and the
uploads of the Mistral-compatible API. All that a stage does is idempotent, so a step that crashes is simply run again.
"""

import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import islice

from lambdas.model.erasure import Erasure
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.erasures import batches, jobs, uploads
from lambdas.services import Services, logger
from lambdas.stores.leases import LeaseHeldError
from lambdas.stores.queues import INDEX_LAG_SECONDS
from pagefleet.cloud.names import TIMEOUT_SECONDS

_MOST_ERASURES = 1000
# Less than the sweep's interval, so that erasures never hold one of the few assemble functions all the time.
_WORKING_SECONDS = 40
_STAGES = {
    ("document", "rows"): batches.remove_named_rows,
    ("document", "reports"): batches.rewrite_reports,
    ("document", "uploads"): uploads.delete_uploads,
    ("batch", "rows"): batches.remove_ledger,
    ("batch", "reports"): batches.remove_batch,
}


def run_erasures(services: Services) -> None:
    stop_at = services.invocation.deadline(_WORKING_SECONDS)
    services.leases.run("erasures", TIMEOUT_SECONDS["assemble"], partial(_step, services), repeat_until=stop_at)


def _step(services: Services) -> None:
    by_owner = defaultdict[str, list[Erasure]](list)
    for erasure in in_threads(services.erasures.get, islice(services.erasures.unfinished(), _MOST_ERASURES)):
        if erasure and erasure.stage != "done" and time.time() >= erasure.requested_at + INDEX_LAG_SECONDS:
            by_owner[erasure.owner].append(erasure)
    for erasures in by_owner.values():
        try:
            _advance(services, erasures, _WORKING_SECONDS / len(by_owner))
        except Exception:  # It must not hold up the other owners' erasures.
            logger.exception("An erasure failed and will be tried again")


def _advance(services: Services, erasures: list[Erasure], seconds: float) -> None:
    """Each part has its own share of the time, so that a long one cannot starve the next."""

    def in_stage(stage: str) -> list[Erasure]:
        return [one for one in erasures if one.stage == stage]

    jobs.advance(services, in_stage("jobs"), time.monotonic() + seconds / 2)
    # Stage by stage, so that a report is written once for all the rows that leave it.
    for stage in ("rows", "reports", "uploads"):
        stop_at = time.monotonic() + seconds / 6
        for erasure in in_stage(stage):
            with suppress(LeaseHeldError):  # A batch is in the middle of a step of its own.
                _STAGES[erasure.kind, stage](services, erasure, stop_at)
            services.erasures.save(erasure)
            if time.monotonic() > stop_at:
                break
