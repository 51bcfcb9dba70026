"""Starting, pausing, resuming, cancelling and redoing a batch."""

import uuid
from typing import Any

from lambdas.model.batch import Batch
from lambdas.model.ids import derived_id
from lambdas.model.objects import password_key
from lambdas.pipeline.batches.ownership import claim_out
from lambdas.pipeline.common.sources import OUR_PREFIXES, may_read
from lambdas.services import Services
from pagefleet.cloud.names import BATCH_RESULTS, INBOX
from pagefleet.errors import PagefleetError
from pagefleet.schemas.batches import BatchRedo, BatchRequest
from pagefleet.schemas.formats import DEFAULT_FORMATS
from pagefleet.schemas.jobs import ExportRequest
from pagefleet.schemas.metadata import refuse_in_a_redo
from pagefleet.schemas.options import Options


def start_batch(services: Services, owner: str, request: BatchRequest) -> str:
    """The same source and `out` identify the same batch. It resumes if unfinished, and otherwise runs again."""
    bucket, prefix = _parse_s3_address("source", request.source)
    if not may_read(services, owner, bucket, prefix):
        raise PagefleetError("source_not_allowed", "This key may not read that source. See allowed_sources.")
    services.config.settings_for(request.options)
    if request.sample and request.dry_run:
        raise PagefleetError("invalid_request", "A dry run reads no page, so it takes no `sample`.")
    out = _out_prefix(services, request.out, bucket, prefix)
    ledger = derived_id(owner, "batch", bucket, prefix, out or "")
    earlier = None if request.dry_run else services.batches.get(ledger)
    if earlier and earlier.deleted_at:
        raise PagefleetError("not_finished", "This batch is being deleted. Start it again when that is done.")
    if earlier and not earlier.finished:
        asked = "read", request.sample, _without_password(request.options)
        is_the_same = (earlier.mode, earlier.sample, earlier.options) == asked
        password = request.options.password
        if not is_the_same or (password and not earlier.has_password) or earlier.wanted == "cancelled":
            message = "This batch is being redone, cancelled, or read in another way. Wait for it, or cancel it."
            raise PagefleetError("not_finished", message)
        if password:
            services.files.put_work(password_key(ledger), password.encode())
        set_wanted_state(services, earlier, "running", request.budget_usd)
        return ledger
    fields = {"id": uuid.uuid4().hex if request.dry_run else ledger, "owner": owner, "bucket": bucket, "prefix": prefix}
    fields |= {"out": out or f"{BATCH_RESULTS}{ledger}/", "ledger": ledger}
    mode = "estimate" if request.dry_run else "read"
    return _begin(
        services, {**fields, "mode": mode, "sample": request.sample}, earlier, request.options, request.budget_usd
    )


def redo_batch(services: Services, batch: Batch, request: BatchRedo) -> None:
    """Repeating the request while the redo runs changes nothing, since the client may have lost the first response."""
    if request.options.pages is not None:
        raise PagefleetError(
            "invalid_request", "A batch's redo reads each file's flagged pages, so it takes no `pages`."
        )
    refuse_in_a_redo(request.options.metadata)
    kept = {"model": request.options.model or batch.options.model, "metadata": batch.options.metadata}
    options = request.options.model_copy(update=kept)
    services.config.settings_for(options)
    asked = "redo", _without_password(options), bool(options.password), request.budget_usd, "running"
    is_redoing = not (batch.finished or batch.exports)
    if is_redoing and (batch.mode, batch.options, batch.has_password, batch.budget_usd, batch.wanted) == asked:
        return
    if not batch.finished or batch.mode == "estimate":
        raise PagefleetError("not_finished", "Only a finished batch can be redone, and never a dry run.")
    fields = batch.model_dump(include={"id", "owner", "bucket", "prefix", "out", "ledger"})
    _begin(services, fields | {"mode": "redo"}, batch, options, request.budget_usd)


def export_batch(services: Services, batch: Batch, request: ExportRequest) -> None:
    """As with a redo, repeating the request while it runs changes nothing."""
    asked = request.formats, bool(request.password), "running"
    if not batch.finished and (batch.exports, batch.has_password, batch.wanted) == asked:
        return
    if not batch.finished or batch.mode == "estimate":
        raise PagefleetError("not_finished", "Only a finished batch can be exported, and never a dry run.")
    earlier = DEFAULT_FORMATS if batch.options.formats is None else batch.options.formats
    changes = {"formats": list(dict.fromkeys([*earlier, *request.formats])), "password": request.password}
    fields = batch.model_dump(include={"id", "owner", "bucket", "prefix", "out", "ledger"})
    fields |= {"mode": "redo", "exports": request.formats}
    _begin(services, fields, batch, batch.options.model_copy(update=changes), None)


def _begin(
    services: Services, fields: dict[str, Any], earlier: Batch | None, options: Options, usd: float | None
) -> str:
    last_run = earlier.run if earlier else services.batches.last_deleted_run(fields["id"])
    run = {"run": last_run + 1, "budget_usd": usd, "has_password": bool(options.password)}
    batch = Batch.model_validate({**fields, **run, "options": _without_password(options).model_dump_json()})
    claim_out(services, batch)
    if options.password:
        services.files.put_work(password_key(batch.id), options.password.encode())
    services.batches.begin(batch)
    services.queues.request_batch_step(batch.id)
    return batch.id


def set_wanted_state(services: Services, batch: Batch, wanted: str, budget_usd: float | None = None) -> None:
    if not batch.finished and batch.wanted != "cancelled":
        services.batches.change(batch, wanted=wanted, **({} if budget_usd is None else {"budget_usd": budget_usd}))
        services.queues.request_batch_step(batch.id)


def _without_password(options: Options) -> Options:
    return options.model_copy(update={"password": None})


def _parse_s3_address(field: str, address: str) -> tuple[str, str]:
    bucket, _, prefix = address.removeprefix("s3://").partition("/")
    if not (address.startswith("s3://") and bucket and address.isprintable()) or len(prefix.encode()) > 900:
        raise PagefleetError("invalid_request", f"`{field}` must be like s3://bucket/prefix.")
    return bucket, prefix


def _out_prefix(services: Services, out: str | None, source_bucket: str, source_prefix: str) -> str | None:
    if out is None:
        return None
    bucket, prefix = _parse_s3_address("out", out)
    prefix, ours = prefix.rstrip("/") + "/", services.files.documents_bucket
    reserved = INBOX, *OUR_PREFIXES
    if bucket != ours or prefix.startswith(("/", *reserved)) or ".." in prefix.split("/"):
        message = f"`out` must be a folder of s3://{ours}/, outside {', '.join(reserved)}."
        raise PagefleetError("invalid_request", message)
    if source_bucket == ours and f"{source_prefix}/".startswith(prefix):
        raise PagefleetError("invalid_request", "`out` may be inside the source, but may not equal or contain it.")
    return prefix
