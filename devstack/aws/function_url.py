"""A public Lambda function URL."""

from collections.abc import Mapping

from werkzeug.wrappers import Request, Response

from devstack.aws.functions import Invokable
from devstack.aws.http_events import answer_with
from devstack.template import Template, name_in


class FunctionUrl:
    def __init__(self, template: Template, functions: Mapping[str, Invokable]) -> None:
        (url,) = template.of_type("AWS::Lambda::Url").values()
        self._function = functions[name_in(url["TargetFunctionArn"])]
        permissions = template.of_type("AWS::Lambda::Permission").values()
        public = {
            one["Action"] for one in permissions if (one["Principal"], one["FunctionName"]) == ("*", self._function.arn)
        }
        # AWS requires both permissions.
        if url["AuthType"] != "NONE" or public != {"lambda:InvokeFunctionUrl", "lambda:InvokeFunction"}:
            raise PermissionError(f"No permission lets anyone invoke {self._function.name} by its URL")

    def answer(self, request: Request) -> Response:
        return answer_with(self._function, request, failure=502)
