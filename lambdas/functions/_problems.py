"""Errors as `application/problem+json`."""

import json
from http import HTTPStatus

from aws_lambda_powertools.event_handler import Response

from lambdas.services import logger
from pagefleet.errors import PagefleetError
from pagefleet.schemas.jobs import Problem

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
    "too_large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "reply_too_large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "document_failed": HTTPStatus.UNPROCESSABLE_ENTITY,
    "too_many_waiting": HTTPStatus.SERVICE_UNAVAILABLE,
    "paused": HTTPStatus.SERVICE_UNAVAILABLE,
    "daily_budget": HTTPStatus.SERVICE_UNAVAILABLE,
    "wait_timed_out": HTTPStatus.GATEWAY_TIMEOUT,
    "internal_error": HTTPStatus.INTERNAL_SERVER_ERROR,
}
_RETRY_AFTER = {"too_many_waiting": 30, "wait_timed_out": 5, "paused": 300, "daily_budget": 3600}


def problem(error: Exception, *, with_message: bool = False) -> Response[str]:
    """Mistral's clients look for the text in `message`."""
    if not isinstance(error, PagefleetError):
        logger.exception("A request failed")
        error = PagefleetError("internal_error", "The request failed on our side. Try it again.")
    status = _STATUSES.get(error.code, HTTPStatus.BAD_REQUEST)
    body = Problem(title=status.phrase, status=status.value, code=error.code, detail=error.message).model_dump()
    body |= {"message": error.message} if with_message else {}
    headers = {"WWW-Authenticate": "Bearer"} if status is HTTPStatus.UNAUTHORIZED else {}
    headers |= {"Retry-After": str(_RETRY_AFTER[error.code])} if error.code in _RETRY_AFTER else {}
    return Response(status.value, "application/problem+json", json.dumps(body), headers)
