"""The API's OpenAPI file, from the models that its routes use. `make schemas` writes it to docs/."""

import json
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from pagefleet.schemas.batches import BatchList, BatchRedo, BatchRequest, BatchResume, BatchView
from pagefleet.schemas.events import Event, EventType
from pagefleet.schemas.fleets import FleetList, FleetView
from pagefleet.schemas.jobs import (
    ID_PATTERN,
    ExportRequest,
    JobList,
    JobRequest,
    JobView,
    ListQuery,
    ModelList,
    Problem,
    RedoRequest,
    ResultQuery,
)
from pagefleet.schemas.options import Options

Json = dict[str, Any]
_TEXT = {"type": "string"}


def _ref(model: type[BaseModel]) -> Json:
    return {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}


def _parameter(place: str, name: str, schema: Json) -> Json:
    return {"in": place, "name": name, "required": place == "path", "schema": schema}


def _query(model: type[BaseModel], **others: Json) -> list[Json]:
    """A query has no null."""
    fields = {name: field.get("anyOf", [field])[0] for name, field in model.model_json_schema()["properties"].items()}
    return [_parameter("query", name, schema) for name, schema in (fields | others).items()]


def _route(summary: str, status: int, reply: type[BaseModel] | None, *parameters: Json) -> Json:
    answer = {"description": summary, **({"content": {"application/json": _ref(reply)}} if reply else {})}
    problem = {"description": "What went wrong", "content": {"application/problem+json": _ref(Problem)}}
    return {"summary": summary, "parameters": list(parameters), "responses": {str(status): answer, "default": problem}}


def _batch_paths() -> Json:
    batch_id = _parameter("path", "batch_id", _TEXT | {"pattern": f"^{ID_PATTERN}$"})

    def post(summary: str, body: type[BaseModel] | None, *parameters: Json) -> Json:
        content = {"requestBody": {"content": {"application/json": _ref(body)}}} if body else {}
        return {"post": _route(summary, 202, BatchView, *parameters) | content}

    return {
        "/v1/batches": post("Start a batch, or estimate one", BatchRequest)
        | {"get": _route("This key's latest batches", 200, BatchList)},
        "/v1/batches/{batch_id}": {"get": _route("One batch", 200, BatchView, batch_id)},
        "/v1/batches/{batch_id}/pause": post("Send no more of its pages", None, batch_id),
        "/v1/batches/{batch_id}/resume": post("Go on, perhaps with another budget", BatchResume, batch_id),
        "/v1/batches/{batch_id}/cancel": post("End it, and write its report", None, batch_id),
        "/v1/batches/{batch_id}/redo": post("Read its flagged pages again", BatchRedo, batch_id),
    }


def _paths() -> Json:
    job_id = _parameter("path", "job_id", _TEXT | {"pattern": f"^{ID_PATTERN}$"})
    options = _query(Options, filename=_TEXT, formats=_TEXT)  # A list is one text with commas.
    file = {"schema": {"type": "string", "format": "binary"}}
    create = _route("Make a job", 201, JobView, _parameter("header", "Idempotency-Key", _TEXT), *options)
    create["description"] = "The query is only for a file that is sent as the body."
    create["requestBody"] = {"content": {"application/json": _ref(JobRequest), "application/octet-stream": file}}
    once = _parameter("header", "Idempotency-Key", _TEXT)
    redo = _route("Read the flagged pages, or those named, again", 202, JobView, job_id, once)
    export = _route("Write more formats, without reading a page again", 202, JobView, job_id, once)
    redo["requestBody"] = {"content": {"application/json": _ref(RedoRequest)}}
    export["requestBody"] = {"required": True, "content": {"application/json": _ref(ExportRequest)}}
    result = _route("A redirect to one file", 302, None, job_id, *_query(ResultQuery))
    return {
        "/v1/jobs": {"post": create, "get": _route("This key's jobs, newest first", 200, JobList, *_query(ListQuery))},
        "/v1/jobs/{job_id}": {
            "get": _route("One job", 200, JobView, job_id),
            "delete": _route("Erase a job, its upload and its results", 202, None, job_id),
        },
        "/v1/jobs/{job_id}/result": {"get": result},
        "/v1/jobs/{job_id}/redo": {"post": redo},
        "/v1/jobs/{job_id}/exports": {"post": export},
        "/v1/jobs/{job_id}/cancel": {"post": _route("Stop a job, and keep what was read", 200, JobView, job_id)},
        **_batch_paths(),
        "/v1/models": {"get": _route("The models", 200, ModelList)},
        "/v1/fleets": {"get": _route("Each model's pages and workers", 200, FleetList)},
        "/v1/fleets/{model}/resume": {
            "post": _route("End a pause", 200, FleetView, _parameter("path", "model", _TEXT))
        },
        "/v1/openapi.json": {"get": _route("This file", 200, None)},
    }


def _webhook(name: str) -> Json:
    body = {"required": True, "content": {"application/json": _ref(Event)}}
    answers = {"2XX": {"description": "Taken. After any other answer it is sent again"}}
    return {"post": {"summary": f"{name}, signed as Standard Webhooks says", "requestBody": body, "responses": answers}}


@cache
def openapi_text() -> str:
    models = (JobRequest, RedoRequest, ExportRequest, JobView, JobList, ModelList, FleetList, Problem, Event)
    batches = (BatchRequest, BatchResume, BatchRedo, BatchView, BatchList)
    _, schemas = models_json_schema(
        [(one, "validation") for one in models + batches], ref_template="#/components/schemas/{model}"
    )
    document = {
        "openapi": "3.1.0",
        "info": {"title": "pagefleet", "version": "1"},
        "security": [{"key": []}],
        "paths": _paths(),
        "webhooks": {name: _webhook(name) for name in get_args(EventType)},
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }
    return json.dumps(document, indent=1)
