"""CloudFormation's side of a custom resource: an event to its function, and the answer that comes back by HTTP."""

import json
import uuid
from contextlib import closing
from typing import Any

from werkzeug.wrappers import Request, Response

from devstack.aws.functions import Invokable
from devstack.loopback import LoopbackServer
from devstack.template import ACCOUNT, REGION, Properties

STACK_ID = f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/devstack/00000000-0000-0000-0000-000000000000"
_LARGEST_ANSWER = 4096


def send_event(function: Invokable, kind: str, logical_id: str, properties: Properties, **more: Any) -> Properties:
    """`kind` is Create, Update or Delete. Returns the function's answer."""
    answers: list[Properties] = []

    def take_answer(request: Request) -> Response:
        if request.method != "PUT" or request.content_type or len(request.get_data()) > _LARGEST_ANSWER:
            return Response(status=403)
        answers.append(json.loads(request.get_data()))
        return Response()

    with closing(LoopbackServer(take_answer)) as server:
        event = {"RequestType": kind, "StackId": STACK_ID, "RequestId": str(uuid.uuid4()), "ResponseURL": server.url}
        function.invoke(event | {"LogicalResourceId": logical_id, "ResourceProperties": _as_text(properties), **more})
    (answer,) = answers
    return answer


def _as_text(value: Any) -> Any:
    """CloudFormation passes every number and boolean as a string."""
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return value if isinstance(value, str) else json.dumps(value)
