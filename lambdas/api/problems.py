"""Errors as `application/problem+json`."""

import json
from http import HTTPStatus

from aws_lambda_powertools.event_handler import Response

from pagefleet.errors import PagefleetError
from pagefleet.jobs import Problem

_STATUSES = {
    "unauthorized": HTTPStatus.UNAUTHORIZED,
    "source_not_allowed": HTTPStatus.FORBIDDEN,
    "not_found": HTTPStatus.NOT_FOUND,
    "source_not_found": HTTPStatus.NOT_FOUND,
    "no_such_format": HTTPStatus.NOT_FOUND,
    "not_finished": HTTPStatus.CONFLICT,
    "nothing_to_redo": HTTPStatus.CONFLICT,
    "idempotency_conflict": HTTPStatus.CONFLICT,
    "result_replaced": HTTPStatus.GONE,
    "unsupported_body": HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    "internal_error": HTTPStatus.INTERNAL_SERVER_ERROR,
}


def problem(error: PagefleetError) -> Response[str]:
    status = _STATUSES.get(error.code, HTTPStatus.BAD_REQUEST)
    body = Problem(title=status.phrase, status=status.value, code=error.code, detail=error.message)
    headers = {"WWW-Authenticate": "Bearer"} if status is HTTPStatus.UNAUTHORIZED else {}
    return Response(status.value, "application/problem+json", json.dumps(body.model_dump()), headers)
