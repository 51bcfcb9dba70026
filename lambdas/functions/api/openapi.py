"""The API's OpenAPI file. `make schemas` writes it to docs/.

Powertools generates the paths, path parameters, responses and their schemas from the routes. The rest is added here:
it cannot declare webhooks or a `default` response, and it describes only the bodies, queries and headers that its own
validation parses. That is off, because it would run before the key check and answer with other errors than ours, and
because `POST /v1/jobs` takes either JSON or a file's bytes.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any, get_args

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from pagefleet.schemas.batches import BatchRedo, BatchRequest, BatchResume
from pagefleet.schemas.erasures import ErasureRequest
from pagefleet.schemas.events import Event, EventType
from pagefleet.schemas.jobs import ExportRequest, JobRequest, Problem, RedoRequest
from pagefleet.schemas.reviews import ReviewRequest

Json = dict[str, Any]
TEXT = {"type": "string"}
IDEMPOTENCY_KEY = {"in": "header", "name": "Idempotency-Key", "required": False, "schema": TEXT}
KEY_NAME = {"in": "query", "name": "key", "required": False, "schema": TEXT}
_BODIES = (
    JobRequest,
    RedoRequest,
    ExportRequest,
    BatchRequest,
    BatchResume,
    BatchRedo,
    ReviewRequest,
    ErasureRequest,
    Event,
    Problem,
)
_REF = "#/components/schemas/{model}"
_ERROR = {
    "description": "An error",
    "content": {"application/problem+json": {"schema": {"$ref": _REF.format(model="Problem")}}},
}


def describe(
    summary: str, status: int, reply: type | None, parameters: Sequence[Json] = (), body: Json | None = None
) -> Json:
    """The keyword arguments with which a route's decorator documents it."""
    content = {"content": {"application/json": {"model": reply}}} if reply else {}
    return {
        "summary": summary,
        "responses": {status: {"description": summary, **content}},
        "openapi_extensions": {"x-request": {"parameters": list(parameters)} | ({"requestBody": body} if body else {})},
    }


def json_body(model: type[BaseModel], *, required: bool = False, or_file: bool = False) -> Json:
    content: Json = {"application/json": {"schema": {"$ref": _REF.format(model=model.__name__)}}}
    content |= {"application/octet-stream": {"schema": TEXT | {"format": "binary"}}} if or_file else {}
    return {"required": required, "content": content}


def query_parameters(model: type[BaseModel], **overrides: Json) -> list[Json]:
    """A model's fields as query parameters. An optional field loses its null, which a query cannot express."""
    fields = {name: field.get("anyOf", [field])[0] for name, field in model.model_json_schema()["properties"].items()}
    return [
        {"in": "query", "name": name, "required": False, "schema": one}
        | ({"style": "deepObject", "explode": True} if one.get("type") == "object" else {})
        for name, one in (fields | overrides).items()
    ]


@cache
def openapi_text(app: APIGatewayHttpResolver) -> str:
    from aws_lambda_powertools.event_handler.openapi.models import HTTPBearer  # Slow to import, and seldom needed.

    security: Json = {"security_schemes": {"key": HTTPBearer(scheme="bearer")}, "security": [{"key": []}]}
    document = json.loads(app.get_openapi_json_schema(title="pagefleet", version="1", **security))
    for methods in document["paths"].values():
        for operation in methods.values():
            request = operation.pop("x-request")
            operation |= request | {"parameters": operation.get("parameters", []) + request["parameters"]}
            operation["responses"]["default"] = _ERROR
            del operation["operationId"]  # It would rename the methods of clients generated from this file.
    _, bodies = models_json_schema([(model, "validation") for model in _BODIES], ref_template=_REF)
    schemas = document["components"]["schemas"]
    schemas |= bodies["$defs"]
    for never_returned in ("ValidationError", "HTTPValidationError", "ResponseValidationError"):
        del schemas[never_returned]
    document["webhooks"] = {name: _webhook(name) for name in get_args(EventType)}
    return json.dumps(document, indent=1)


def _webhook(name: str) -> Json:
    return {
        "post": {
            "summary": f"{name}, signed according to Standard Webhooks",
            "requestBody": json_body(Event, required=True),
            "responses": {"2XX": {"description": "Accepted. After any other response, the event is sent again"}},
        }
    }
