"""Errors as `application/problem+json`, with the status that the registry of reason codes gives them."""

import json
from http import HTTPStatus

from aws_lambda_powertools.event_handler import Response

from lambdas.services import logger
from pagefleet.errors import PagefleetError
from pagefleet.schemas.jobs import Problem
from pagefleet.schemas.reasons import registry


def problem(error: Exception, *, with_message: bool = False) -> Response[str]:
    """`with_message` repeats `detail` as `message`, which is where Mistral's clients look for it."""
    if not isinstance(error, PagefleetError):
        logger.exception("A request failed")
        error = PagefleetError("internal_error", "The request failed on our side. Try it again.")
    known = registry().get(error.code)
    status = HTTPStatus(known.http_status) if known and known.http_status else HTTPStatus.BAD_REQUEST
    body = Problem(title=status.phrase, status=status.value, code=error.code, detail=error.message).model_dump()
    body |= {"message": error.message} if with_message else {}
    headers = {"WWW-Authenticate": "Bearer"} if status is HTTPStatus.UNAUTHORIZED else {}
    headers |= {"Retry-After": str(known.retry_after)} if known and known.retry_after else {}
    return Response(status.value, "application/problem+json", json.dumps(body), headers)
