"""The HTTPS API's routes. Each one first checks that the API key has the right that the route needs."""

from typing import Any

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.event_handler.exceptions import NotFoundError

from lambdas.functions._http import json_reply, request_body
from lambdas.functions._problems import problem
from lambdas.functions.api import erasures, review_app, reviews  # noqa: F401 - they add their routes
from lambdas.functions.api.batches import batch_view
from lambdas.functions.api.creating import create_job, redo_key
from lambdas.functions.api.fleets import fleet_view
from lambdas.functions.api.listing import batch_list, job_list
from lambdas.functions.api.openapi import (
    IDEMPOTENCY_KEY,
    KEY_NAME,
    TEXT,
    describe,
    json_body,
    openapi_text,
    query_parameters,
)
from lambdas.functions.api.routing import Id, app, current_caller, own_batch, own_job, parsed_body, raw_query
from lambdas.functions.api.views import file_name, job_view, models_view
from lambdas.model.access import Right
from lambdas.pipeline import delete
from lambdas.pipeline.assemble.publish import result_was_replaced
from lambdas.pipeline.batches.control import export_batch, redo_batch, set_wanted_state, start_batch
from lambdas.pipeline.reprocess.redo import start_redo
from lambdas.services import services
from pagefleet.errors import PagefleetError
from pagefleet.schemas.batches import BatchList, BatchRedo, BatchRequest, BatchResume, BatchView
from pagefleet.schemas.fleets import FleetList, FleetView
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.jobs import (
    RESULT_REPLACED,
    ExportRequest,
    JobList,
    JobRequest,
    JobView,
    ListQuery,
    ModelList,
    RedoRequest,
    ResultQuery,
)
from pagefleet.schemas.metadata import refuse_in_a_redo
from pagefleet.schemas.options import Options


def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    return app.resolve(event, context)


@app.post(
    "/v1/jobs",
    description="The query parameters apply only when the body is the file itself. `formats` is comma-separated.",
    **describe(
        "Create a job",
        201,
        JobView,
        [IDEMPOTENCY_KEY, *query_parameters(Options, filename=TEXT, formats=TEXT)],
        body=json_body(JobRequest, or_file=True),
    ),
)
def post_job() -> Response[str]:
    key, event = current_caller(Right.SUBMIT), app.current_event
    job = create_job(services(), key.owner, raw_query(), request_body(event), event.headers)
    return json_reply(job_view(services(), job, urls_for=key), 201, {"Location": f"/v1/jobs/{job.id}"})


@app.get("/v1/jobs", **describe("List this API key's jobs, newest first", 200, JobList, query_parameters(ListQuery)))
def list_jobs() -> Response[str]:
    key = current_caller(Right.WATCH)
    query = ListQuery.parse(raw_query(), code="invalid_request", origin="Query", from_text=True)
    before = own_job(query.cursor, Right.WATCH, even_deleted=True).position if query.cursor else None
    return json_reply(job_list(services(), key, query, before))


@app.get("/v1/jobs/<job_id>", **describe("Get a job", 200, JobView))
def get_job(job_id: Id) -> Response[str]:
    return _show_job(job_id, 200)


@app.post("/v1/jobs/<job_id>/cancel", **describe("Cancel a job, and keep the pages that were read", 200, JobView))
def cancel_job(job_id: Id) -> Response[str]:
    delete.cancel_job(services(), own_job(job_id, Right.CONTROL))
    return _show_job(job_id, 200)


@app.delete("/v1/jobs/<job_id>", **describe("Delete a job, its upload and its results", 202, None))
def delete_job(job_id: Id) -> Response[str]:
    delete.delete_job(services(), own_job(job_id, Right.DELETE))
    return Response(202, body="")


@app.post(
    "/v1/jobs/<job_id>/redo",
    **describe("Read the flagged or named pages again", 202, JobView, [IDEMPOTENCY_KEY], body=json_body(RedoRequest)),
)
def redo_job(job_id: Id) -> Response[str]:
    return _revise(job_id, RedoRequest)


@app.post(
    "/v1/jobs/<job_id>/exports",
    **describe("Write more formats", 202, JobView, [IDEMPOTENCY_KEY], body=json_body(ExportRequest, required=True)),
)
def export_job(job_id: Id) -> Response[str]:
    return _revise(job_id, ExportRequest)


def _revise(job_id: str, kind: type[RedoRequest] | type[ExportRequest]) -> Response[str]:
    job = own_job(job_id, Right.REVIEW)
    request = parsed_body(RedoRequest) if kind is RedoRequest else parsed_body(ExportRequest)
    if isinstance(request, RedoRequest):
        refuse_in_a_redo(request.options.metadata)
    start_redo(services(), job, request, redo_key(app.current_event.headers, request))
    return _show_job(job_id, 202)


def _show_job(job_id: str, status: int) -> Response[str]:
    job = own_job(job_id, Right.WATCH)
    return json_reply(job_view(services(), job, urls_for=current_caller(Right.WATCH)), status)


@app.get("/v1/jobs/<job_id>/result", **describe("Redirect to a result file", 302, None, query_parameters(ResultQuery)))
def get_result(job_id: Id) -> Response[str]:
    job = own_job(job_id, Right.READ)
    query = ResultQuery.parse(raw_query(), code="invalid_request", origin="Query")
    if query.format not in FILE_NAMES:
        raise PagefleetError("invalid_request", f"Unknown format {query.format!r}; choose from {', '.join(FILE_NAMES)}")
    if not job.finished:
        raise PagefleetError("not_finished", f"The job is {job.status}. Ask again when it is done.")
    if result_was_replaced(services().files, job):
        raise PagefleetError(*RESULT_REPLACED)
    url = services().files.result_url(f"{job.result_prefix}{file_name(services(), job, query.format, query.file)}")
    return Response(302, body="", headers={"Location": url, "Cache-Control": "no-store"})


@app.post("/v1/batches", **describe("Start or estimate a batch", 202, BatchView, body=json_body(BatchRequest)))
def post_batch() -> Response[str]:
    return _show_batch(start_batch(services(), current_caller(Right.SUBMIT).owner, parsed_body(BatchRequest)), 202)


@app.get("/v1/batches", **describe("List this API key's latest batches", 200, BatchList, [KEY_NAME]))
def list_batches() -> Response[str]:
    key = current_caller(Right.WATCH)
    return json_reply(batch_list(services(), key, raw_query().get("key")))


@app.get("/v1/batches/<batch_id>", **describe("Get a batch", 200, BatchView))
def get_batch(batch_id: Id) -> Response[str]:
    return _show_batch(batch_id, 200)


@app.post("/v1/batches/<batch_id>/pause", **describe("Pause a batch", 202, BatchView))
def pause_batch(batch_id: Id) -> Response[str]:
    set_wanted_state(services(), own_batch(batch_id, Right.CONTROL), "paused")
    return _show_batch(batch_id, 202)


@app.post(
    "/v1/batches/<batch_id>/resume",
    **describe("Resume a batch, optionally with a new budget", 202, BatchView, body=json_body(BatchResume)),
)
def resume_batch(batch_id: Id) -> Response[str]:
    set_wanted_state(services(), own_batch(batch_id, Right.CONTROL), "running", parsed_body(BatchResume).budget_usd)
    return _show_batch(batch_id, 202)


@app.post("/v1/batches/<batch_id>/cancel", **describe("Cancel a batch, and write its report", 202, BatchView))
def cancel_batch(batch_id: Id) -> Response[str]:
    set_wanted_state(services(), own_batch(batch_id, Right.CONTROL), "cancelled")
    return _show_batch(batch_id, 202)


@app.post(
    "/v1/batches/<batch_id>/redo",
    **describe("Read a batch's flagged pages again", 202, BatchView, body=json_body(BatchRedo)),
)
def post_batch_redo(batch_id: Id) -> Response[str]:
    redo_batch(services(), own_batch(batch_id, Right.SUBMIT), parsed_body(BatchRedo))
    return _show_batch(batch_id, 202)


@app.post(
    "/v1/batches/<batch_id>/exports",
    **describe("Write more formats for a batch's files", 202, BatchView, body=json_body(ExportRequest, required=True)),
)
def post_batch_exports(batch_id: Id) -> Response[str]:
    export_batch(services(), own_batch(batch_id, Right.SUBMIT), parsed_body(ExportRequest))
    return _show_batch(batch_id, 202)


def _show_batch(batch_id: str, status: int) -> Response[str]:
    return json_reply(batch_view(services(), own_batch(batch_id, Right.WATCH)), status)


@app.get("/v1/models", **describe("List the models", 200, ModelList))
def list_models() -> Response[str]:
    current_caller(Right.WATCH)
    return json_reply(models_view(services()))


@app.get("/v1/fleets", **describe("List each model's pages and workers", 200, FleetList))
def list_fleets() -> Response[str]:
    current_caller(Right.WATCH)
    return json_reply(FleetList(fleets=[fleet_view(services(), name) for name in services().config.models]))


@app.post("/v1/fleets/<model>/resume", **describe("Resume a paused model", 200, FleetView))
def resume_fleet(model: str) -> Response[str]:
    current_caller(Right.CONTROL)
    services().config.model_named(model)
    services().fleets.note_resumed(model)
    services().queues.wake_dispatch(model)
    return json_reply(fleet_view(services(), model))


@app.get("/v1/openapi.json", **describe("Get this file", 200, dict))
def get_openapi() -> Response[str]:
    current_caller(Right.WATCH)
    return Response(200, "application/json", openapi_text(app))


@app.not_found
def no_such_route(_: NotFoundError) -> Response[str]:
    try:
        current_caller(Right.WATCH)
    except PagefleetError as error:
        return problem(error)
    return problem(PagefleetError("not_found", "There is no such route. /v1/openapi.json lists them."))


@app.exception_handler(Exception)  # type: ignore[untyped-decorator]
def answer_error(error: Exception) -> Response[str]:
    return problem(error)
