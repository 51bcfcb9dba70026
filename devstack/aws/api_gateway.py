"""An HTTP API with one route, and its throttle."""

import threading
import time
from collections.abc import Mapping

from werkzeug.wrappers import Request, Response

from devstack.aws.functions import Invokable
from devstack.aws.http_events import answer_with, gateway_message
from devstack.template import Template, name_in


class ApiGateway:
    def __init__(self, template: Template, functions: Mapping[str, Invokable]) -> None:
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
            return gateway_message(429, "Too Many Requests")
        return answer_with(self._function, request, failure=500)


def check_may_invoke(template: Template, principal: str, function: Invokable) -> None:
    permissions = template.of_type("AWS::Lambda::Permission").values()
    if not any((one["Principal"], one["FunctionName"]) == (principal, function.arn) for one in permissions):
        raise PermissionError(f"No permission lets {principal} invoke {function.name}")
