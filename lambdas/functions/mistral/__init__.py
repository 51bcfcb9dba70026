"""Mistral's OCR API over our jobs. It is on a function URL, since a call waits for longer than API Gateway allows."""

from typing import Any

from aws_lambda_powertools.event_handler import LambdaFunctionUrlResolver, Response
from aws_lambda_powertools.event_handler.exceptions import NotFoundError

from lambdas.functions._http import caller, json_fields, json_reply, request_body
from lambdas.functions._problems import problem
from lambdas.functions.mistral.replies import ocr_reply
from lambdas.functions.mistral.requests import OcrRequest
from lambdas.functions.mistral.uploads import Uploads, parse_upload
from lambdas.functions.mistral.waiting import finished_job
from lambdas.model.access import Right
from lambdas.services import services
from pagefleet.errors import PagefleetError

app = LambdaFunctionUrlResolver()


def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    return app.resolve(event, context)


@app.post("/v1/ocr")
def post_ocr() -> Response[str]:
    owner = caller(services(), app.current_event, Right.SUBMIT).owner
    request = OcrRequest.parse(json_fields(request_body(app.current_event)), code="invalid_request", origin="Body")
    settings = services().config.settings_for(request.options())
    file = Uploads(services(), owner).file_of(request.document)
    return json_reply(ocr_reply(services(), finished_job(services(), owner, file, settings), request))


@app.post("/v1/files")
def post_file() -> Response[str]:
    uploads, event = _uploads(Right.SUBMIT), app.current_event
    return json_reply(uploads.add(parse_upload(event.headers.get("content-type", ""), request_body(event))))


@app.get("/v1/files/<file_id>")
def get_file(file_id: str) -> Response[str]:
    return json_reply(_uploads(Right.READ).view(file_id))


@app.get("/v1/files/<file_id>/url")
def get_file_url(file_id: str) -> Response[str]:
    hours = app.current_event.query_string_parameters.get("expiry", "24")
    return json_reply(_uploads(Right.READ).signed_url(file_id, hours))


@app.delete("/v1/files/<file_id>")
def delete_file(file_id: str) -> Response[str]:
    return json_reply(_uploads(Right.DELETE).delete(file_id))


@app.not_found
def no_such_route(_: NotFoundError) -> Response[str]:
    message = "This address serves POST /v1/ocr, and uploading, signing and deleting at /v1/files. Check the base URL."
    return problem(PagefleetError("not_found", message), with_message=True)


@app.exception_handler(Exception)  # type: ignore[untyped-decorator]
def answer_error(error: Exception) -> Response[str]:
    return problem(error, with_message=True)


def _uploads(right: Right) -> Uploads:
    return Uploads(services(), caller(services(), app.current_event, right).owner)
