"""Requesting an erasure."""

import uuid

from lambdas.model.batch import Batch
from lambdas.model.erasure import Erasure
from lambdas.model.ids import derived_id
from lambdas.services import Services
from pagefleet.errors import PagefleetError
from pagefleet.schemas.erasures import ErasureRequest

# A small erasure needs three steps at most, and so ends without waiting for the sweep.
_FIRST_STEPS_SECONDS = (0, 5, 15)


def erase_document(services: Services, owner: str, request: ErasureRequest, idempotency_key: str | None) -> str:
    name, sha256 = request.name, request.sha256 and request.sha256.lower()
    erasure_id = derived_id(owner, "erasure", idempotency_key or uuid.uuid4().hex, name or "", sha256 or "")
    services.erasures.create(Erasure(id=erasure_id, owner=owner, kind="document", name=name, sha256=sha256))
    _request_first_steps(services)
    return erasure_id


def delete_batch(services: Services, batch: Batch) -> str:
    """The batch is hidden at once. Returns the id of the erasure that then removes it."""
    erasure_id = derived_id(batch.id, "erasure", str(batch.run), str(batch.started_at))
    erasure = Erasure(id=erasure_id, owner=batch.owner, kind="batch", batch_id=batch.id)
    if not (services.erasures.create(erasure, services.batches.deletion(batch)) or services.erasures.get(erasure_id)):
        raise PagefleetError("not_finished", "Only a finished batch can be deleted. Cancel it, and wait for its end.")
    _request_first_steps(services)
    return erasure_id


def _request_first_steps(services: Services) -> None:
    for delay in _FIRST_STEPS_SECONDS:
        services.queues.request_erasures(delay)
