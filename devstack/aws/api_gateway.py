"""An HTTP API: requests become events of payload format 2.0, within API Gateway's and Lambda's limits."""

import base64
import json
import re
import threading
import time
import uuid
from collections.abc import Mapping

from werkzeug.wrappers import Request, Response

from devstack.aws.functions import Function, InvocationError
from devstack.template import ACCOUNT, Properties, Template, name_in

_LARGEST_EVENT = 6 * 2**20
_TEXT_TYPES = re.compile(r"text/|application/(json|xml|javascript)")


class ApiGateway:
    def __init__(self, template: Template, functions: Mapping[str, Function]) -> None:
        (route,) = template.of_type("AWS::ApiGatewayV2::Route").values()
        integration = template.of_type("AWS::ApiGatewayV2::Integration")[name_in(route["Target"])]
        if (route["RouteKey"], integration["PayloadFormatVersion"]) != ("$default", "2.0"):
            raise NotImplementedError("The local stack serves one default route, with payload format 2.0")
        self._function = functions[name_in(integration["IntegrationUri"])]
        check_may_invoke(template, "apigateway.amazonaws.com", self._function)
        (stage,) = template.of_type("AWS::ApiGatewayV2::Stage").values()
        self._rate, self._burst = (
            stage["DefaultRouteSettings"][f"Throttling{kind}Limit"] for kind in ("Rate", "Burst")
        )
        self._tokens, self._filled_at, self._lock = float(self._burst), time.monotonic(), threading.Lock()
        self.throttles = True

    def _take_token(self) -> bool:
        with self._lock:
            now = time.monotonic()
            self._tokens, self._filled_at = min(self._burst, self._tokens + self._rate * (now - self._filled_at)), now
            taken = bool(self._tokens >= 1)
            self._tokens -= taken
            return taken

    def answer(self, request: Request) -> Response:
        if self.throttles and not self._take_token():
            return _message(429, "Too Many Requests")
        event = to_event(request)
        if len(json.dumps(event)) > _LARGEST_EVENT:
            return _message(413, "Request Entity Too Large")
        try:
            reply = self._function.invoke(event)
        except InvocationError:
            return _message(500, "Internal Server Error")
        body = reply.get("body") or ""
        content = base64.b64decode(body) if reply.get("isBase64Encoded") else body
        return Response(content, reply["statusCode"], reply.get("headers"))


def check_may_invoke(template: Template, principal: str, function: Function) -> None:
    permissions = template.of_type("AWS::Lambda::Permission").values()
    if not any((one["Principal"], one["FunctionName"]) == (principal, function.arn) for one in permissions):
        raise PermissionError(f"No permission lets {principal} invoke {function.name}")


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


def _message(status: int, text: str) -> Response:
    return Response(json.dumps({"message": text}), status, content_type="application/json")
