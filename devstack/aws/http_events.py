"""Converts a request to an HTTP API or function URL into an event of payload format 2.0, within Lambda's limits."""

import base64
import json
import re
import time
import uuid

from werkzeug.wrappers import Request, Response

from devstack.aws.functions import InvocationError, Invokable
from devstack.template import ACCOUNT, Properties

_LARGEST_PAYLOAD = 6 * 2**20
_TEXT_TYPES = re.compile(r"text/|application/(json|xml|javascript)")


def answer_with(function: Invokable, request: Request, failure: int) -> Response:
    event = to_event(request)
    if len(json.dumps(event)) > _LARGEST_PAYLOAD:
        return gateway_message(413, "Request Entity Too Large")
    try:
        reply = function.invoke(event)
    except InvocationError:
        reply = None
    if reply is None or len(json.dumps(reply)) > _LARGEST_PAYLOAD:
        return gateway_message(failure, "Internal Server Error")
    body = reply.get("body") or ""
    content = base64.b64decode(body) if reply.get("isBase64Encoded") else body
    return Response(content, reply["statusCode"], reply.get("headers"))


def to_event(request: Request) -> Properties:
    now = time.time()
    event: Properties = {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": request.environ["RAW_URI"].partition("?")[0],
        "rawQueryString": request.query_string.decode(errors="replace"),
        "headers": {name.lower(): value for name, value in request.headers.items()},
        "requestContext": {
            "accountId": ACCOUNT,
            "apiId": "devstack",
            "domainName": request.host,
            "domainPrefix": "devstack",
            "http": {
                "method": request.method,
                "path": request.path,
                "protocol": "HTTP/1.1",
                "sourceIp": request.remote_addr,
                "userAgent": request.user_agent.string,
            },
            "requestId": uuid.uuid4().hex,
            "routeKey": "$default",
            "stage": "$default",
            "time": time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(now)),
            "timeEpoch": round(now * 1000),
        },
        "isBase64Encoded": False,
    }
    if request.args:
        event["queryStringParameters"] = {name: ",".join(values) for name, values in request.args.lists()}
    if body := request.get_data():
        # A body that is labelled as text is passed as text, which damages a file sent under such a label.
        as_text = _TEXT_TYPES.match(request.mimetype)
        event["body"] = body.decode(errors="replace") if as_text else base64.b64encode(body).decode()
        event["isBase64Encoded"] = not as_text
    return event


def gateway_message(status: int, text: str) -> Response:
    return Response(json.dumps({"message": text}), status, content_type="application/json")
