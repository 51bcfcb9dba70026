"""What the API and the Mistral function share: checking the API key, reading the body, and replying with JSON."""

import base64

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent
from pydantic import BaseModel
from pydantic_core import from_json

from lambdas.model.access import Caller, Right
from lambdas.services import Services
from pagefleet.errors import PagefleetError


def caller(services: Services, event: BaseProxyEvent, right: Right) -> Caller:
    """The request's API key, if it has that right."""
    scheme, _, secret = event.headers.get("authorization", "").partition(" ")
    found = services.api_keys.caller_with(secret.strip()) if scheme.lower() == "bearer" else None
    if found is None:
        raise PagefleetError("unauthorized", "The API key is missing or wrong. Send `Authorization: Bearer KEY`.")
    found.require(right)
    return found


def request_body(event: BaseProxyEvent) -> bytes:
    if event.is_base64_encoded:
        return base64.b64decode(event.body or "")
    # API Gateway decodes a body that is labelled as text, and a file's bytes do not survive that.
    if "\ufffd" in (event.body or "") and not (event.body or "").lstrip().startswith("{"):
        message = "The file was labelled as text, which damages it. Send it as application/octet-stream."
        raise PagefleetError("unsupported_body", message)
    return (event.body or "").encode()


def json_fields(body: bytes, advice: str = "") -> object:
    try:
        return from_json(body)
    except ValueError as error:
        raise PagefleetError("invalid_request", f"The body is not JSON ({error}).{advice}") from None


def json_reply(body: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> Response[str]:
    return Response(
        status, "application/json", body.model_dump_json(), {"Cache-Control": "no-store", **(headers or {})}
    )
