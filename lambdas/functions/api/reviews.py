"""The routes that show one page, and that correct or accept it."""

import re
from typing import Annotated

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.event_handler.openapi.params import Path

from lambdas.functions._http import json_reply
from lambdas.functions.api.openapi import IDEMPOTENCY_KEY, describe, json_body
from lambdas.functions.api.routing import Id, app, current_caller, own_job, parsed_body
from lambdas.model.access import Right
from lambdas.model.ids import derived_id
from lambdas.pipeline.reprocess.review import page_view, save_review
from lambdas.services import services
from pagefleet.errors import PagefleetError
from pagefleet.schemas.reviews import PageView, ReviewRequest

_NUMBER = "[0-9]{1,9}"
PageNumber = Annotated[str, Path(pattern=f"^{_NUMBER}$")]


@app.get("/v1/jobs/<job_id>/pages/<page>", **describe("Get a page, with its latest review", 200, PageView))
def get_page(job_id: Id, page: PageNumber) -> Response[str]:
    return json_reply(page_view(services(), own_job(job_id, Right.READ), _number(page)))


@app.post(
    "/v1/jobs/<job_id>/pages/<page>/review",
    description="The job is `running` until its files show the review.",
    **describe(
        "Correct or accept a page, or withdraw that",
        200,
        PageView,
        [IDEMPOTENCY_KEY],
        body=json_body(ReviewRequest, required=True),
    ),
)
def post_review(job_id: Id, page: PageNumber) -> Response[str]:
    job, request, holder = (
        own_job(job_id, Right.REVIEW),
        parsed_body(ReviewRequest),
        current_caller(Right.REVIEW).holder,
    )
    by = holder if request.by in (None, holder) else f"{request.by} ({holder})"
    key = app.current_event.headers.get("idempotency-key")
    request_id = derived_id(key, by, request.model_dump_json()) if key else ""
    return json_reply(save_review(services(), job, _number(page), request, by, request_id))


def _number(text: str) -> int:
    if not re.fullmatch(_NUMBER, text):
        raise PagefleetError("invalid_request", "A page is named by its number.")
    return int(text)
