"""The routes that erase a document and delete a batch."""

import re
from datetime import UTC, datetime

from aws_lambda_powertools.event_handler import Response

from lambdas.functions._http import json_reply
from lambdas.functions.api.openapi import IDEMPOTENCY_KEY, describe, json_body
from lambdas.functions.api.routing import Id, app, current_caller, own_batch, parsed_body
from lambdas.model.access import Right
from lambdas.pipeline.erasures.requesting import delete_batch, erase_document
from lambdas.services import services
from pagefleet.errors import PagefleetError
from pagefleet.schemas.erasures import ErasureRequest, ErasureView
from pagefleet.schemas.jobs import ID_PATTERN


@app.post(
    "/v1/erasures",
    **describe(
        "Erase a document by name or hash",
        202,
        ErasureView,
        [IDEMPOTENCY_KEY],
        body=json_body(ErasureRequest, required=True),
    ),
)
def post_erasure() -> Response[str]:
    owner, idempotency_key = current_caller(Right.DELETE).owner, app.current_event.headers.get("idempotency-key")
    return _show(erase_document(services(), owner, parsed_body(ErasureRequest), idempotency_key), 202)


@app.get("/v1/erasures/<erasure_id>", **describe("Get an erasure", 200, ErasureView))
def get_erasure(erasure_id: Id) -> Response[str]:
    return _show(erasure_id, 200)


@app.delete("/v1/batches/<batch_id>", **describe("Delete a batch, its jobs and its report", 202, ErasureView))
def delete_a_batch(batch_id: Id) -> Response[str]:
    return _show(delete_batch(services(), own_batch(batch_id, Right.DELETE, even_deleted=True)), 202)


def _show(erasure_id: str, status: int) -> Response[str]:
    key = current_caller(Right.WATCH)
    erasure = services().erasures.get(erasure_id) if re.fullmatch(ID_PATTERN, erasure_id) else None
    if erasure is None or not key.sees(erasure.owner):
        raise PagefleetError("not_found", "This key has no such erasure.")
    view = ErasureView(
        **erasure.model_dump(include={"id", "jobs", "rows", "uploads"}),
        status="done" if erasure.stage == "done" else "running",
        requested_at=datetime.fromtimestamp(erasure.requested_at, UTC),
    )
    return json_reply(view, status, {"Location": f"/v1/erasures/{erasure.id}"})
