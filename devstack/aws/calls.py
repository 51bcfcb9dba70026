"""Parses an HTTP request to AWS into its caller, its operation and the IAM permissions that it needs."""

import json
import re
from dataclasses import dataclass, field
from typing import Any
from xml.sax.saxutils import escape

from werkzeug.wrappers import Request, Response

from devstack.template import ACCOUNT, REGION, name_in

_SERVICES = {"AmazonSQS": "sqs", "DynamoDB_20120810": "dynamodb", "AWSEvents": "events"}
_S3_ACTIONS = {
    "GET": "GetObject",
    "HEAD": "GetObject",
    "PUT": "PutObject",
    "POST": "PutObject",
    "DELETE": "DeleteObject",
}
_IN_TRANSACTION = {
    "Put": "PutItem",
    "Update": "UpdateItem",
    "Delete": "DeleteItem",
    "ConditionCheck": "ConditionCheckItem",
}


@dataclass(frozen=True)
class Need:
    """One IAM permission that a call needs."""

    action: str
    resource: str
    condition_value: str | None = None
    """The value that a policy's condition tests: an item's partition key, a listing's prefix or an event's source."""


@dataclass
class Call:
    service: str
    operation: str
    access_key: str | None
    needs: list[Need]
    parameters: dict[str, Any] = field(default_factory=dict)


class RefusedError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def response(self, call: Call) -> Response:
        if call.service == "s3":
            body = f"<Error><Code>{self.code}</Code><Message>{escape(str(self))}</Message></Error>"
            return Response(body, self.status, content_type="application/xml")
        body = json.dumps({"__type": f"{self.code}Exception", "message": str(self)})
        return Response(body, 400, content_type="application/x-amz-json-1.0")


def read_call(request: Request) -> Call:
    prefix, _, operation = request.headers.get("X-Amz-Target", "").partition(".")
    if not operation:
        return _s3_call(request)
    service, parameters = _SERVICES.get(prefix, prefix), json.loads(request.get_data() or "{}")
    return Call(service, operation, _access_key(request), needs_of(service, operation, parameters), parameters)


def _access_key(request: Request) -> str | None:
    if signed := re.search(r"Credential=([^/]+)/|^AWS ([^:]+):", request.headers.get("Authorization", "")):
        return signed[1] or signed[2]
    fields = request.form if is_form_upload(request) else request.args
    lowered = {name.lower(): value for name, value in fields.items()}
    return lowered.get("x-amz-credential", "").partition("/")[0] or lowered.get("awsaccesskeyid")


def is_form_upload(request: Request) -> bool:
    return request.method == "POST" and request.mimetype == "multipart/form-data"


def _s3_call(request: Request) -> Call:
    bucket, _, key = request.path[1:].partition("/")
    key = request.form.get("key", "") if is_form_upload(request) else key
    if key:
        need = Need(f"s3:{_S3_ACTIONS.get(request.method)}", f"arn:aws:s3:::{bucket}/{key}")
    else:
        action = "s3:ListBucket" if request.method in ("GET", "HEAD") else "s3:ChangeBucket"
        need = Need(action, f"arn:aws:s3:::{bucket}", request.args.get("prefix"))
    return Call("s3", need.action.removeprefix("s3:"), _access_key(request), [need])


def needs_of(service: str, operation: str, parameters: dict[str, Any]) -> list[Need]:
    arn = f"arn:aws:{service}:{REGION}:{ACCOUNT}"
    if service == "sqs":
        return [Need(f"sqs:{operation.removesuffix('Batch')}", f"{arn}:{name_in(parameters.get('QueueUrl', ''))}")]
    if service == "secretsmanager":
        return [Need(f"secretsmanager:{operation}", f"{arn}:secret:{parameters.get('SecretId')}-AbCdEf")]
    if operation == "PutEvents":
        buses = ((entry.get("EventBusName", "default"), entry["Source"]) for entry in parameters["Entries"])
        return [Need("events:PutEvents", f"{arn}:event-bus/{bus}", source) for bus, source in buses]
    if operation == "TransactWriteItems":
        parts = [part for item in parameters["TransactItems"] for part in item.items()]
        return [need for kind, part in parts for need in needs_of(service, _IN_TRANSACTION[kind], part)]
    if operation == "BatchGetItem":
        gets = [
            {"TableName": table, "Key": key} for table, one in parameters["RequestItems"].items() for key in one["Keys"]
        ]
        return [Need("dynamodb:BatchGetItem", f"{arn}:table/{get['TableName']}", _leading_key(get)) for get in gets]
    index = f"/index/{parameters['IndexName']}" if "IndexName" in parameters else ""
    return [
        Need(f"{service}:{operation}", f"{arn}:table/{parameters.get('TableName')}{index}", _leading_key(parameters))
    ]


def _leading_key(parameters: dict[str, Any]) -> str | None:
    if queried := re.match(r"pk = (:\w+)", parameters.get("KeyConditionExpression", "")):
        return str(parameters["ExpressionAttributeValues"][queried[1]]["S"])
    key: str | None = (parameters.get("Key") or parameters.get("Item") or {}).get("pk", {}).get("S")
    return key
