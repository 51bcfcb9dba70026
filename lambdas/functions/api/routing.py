"""What every route shares: the resolver, the caller, and the parts of the current request."""

import re
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from aws_lambda_powertools.event_handler.openapi.params import Path

from lambdas.functions._http import caller, json_fields, request_body
from lambdas.model.access import Caller, Right
from lambdas.model.batch import Batch
from lambdas.model.job import ChildJob, Job
from lambdas.services import services
from pagefleet.errors import PagefleetError
from pagefleet.schemas.jobs import ID_PATTERN
from pagefleet.schemas.validation import StrictModel

app = APIGatewayHttpResolver()
T = TypeVar("T", bound=StrictModel)
Id = Annotated[str, Path(pattern=f"^{ID_PATTERN}$")]


def current_caller(right: Right) -> Caller:
    """Every route calls this first, directly or through `own_job` or `own_batch`."""
    return caller(services(), app.current_event, right)


def own_job(job_id: str, right: Right, *, even_deleted: bool = False) -> Job:
    key = current_caller(right)
    job = services().jobs.get(job_id) if re.fullmatch(ID_PATTERN, job_id) else None
    # Another key's job gets the same answer as a missing one, so that nobody can probe for ids.
    if job is None or not key.sees(job.owner) or isinstance(job, ChildJob) or (job.deleted_at and not even_deleted):
        raise PagefleetError("not_found", "This key has no such job.")
    return job


def own_batch(batch_id: str, right: Right, *, even_deleted: bool = False) -> Batch:
    key = current_caller(right)
    batch = services().batches.get(batch_id) if re.fullmatch(ID_PATTERN, batch_id) else None
    if batch is None or not key.sees(batch.owner) or (batch.deleted_at and not even_deleted):
        raise PagefleetError("not_found", "This key has no such batch.")
    return batch


def parsed_body(kind: type[T]) -> T:
    if raw_query():
        raise PagefleetError("invalid_request", "This route takes a JSON body and no query parameters.")
    return kind.parse(json_fields(request_body(app.current_event) or b"{}"), code="invalid_request", origin="Body")


def raw_query() -> dict[str, Any]:
    """Repeated names are joined with commas, which is what `formats` and `pages` take.

    The pairs `metadata[KEY]=VALUE` become one dictionary.
    """
    query: dict[str, str] = {}
    metadata: dict[str, str] = {}
    for name, value in parse_qsl(app.current_event.raw_query_string, keep_blank_values=True):
        if name.startswith("metadata[") and name.endswith("]"):
            if metadata.setdefault(name.removeprefix("metadata[")[:-1], value) != value:
                raise PagefleetError("invalid_request", "Query: metadata has two values for one key.")
        elif name == "metadata":
            raise PagefleetError("invalid_request", "Query: write each pair of metadata as metadata[KEY]=VALUE.")
        else:
            query[name] = f"{query[name]},{value}" if name in query else value
    return {**query, "metadata": metadata} if metadata else query
