"""A proxy in front of moto, which makes it behave like AWS where the pipeline depends on that.

moto alone is not atomic, checks no permission or presigned URL, and cannot long-poll behind a lock.
"""

import io
import json
import threading
import time
from functools import cache
from typing import Any

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.sqs.models import sqs_backends
from werkzeug.test import run_wsgi_app
from werkzeug.wrappers import Request, Response

from devstack.aws.calls import Call, RefusedError, read_call
from devstack.aws.policies import Policies
from devstack.aws.presigned import check_presigned
from devstack.template import ACCOUNT, REGION, name_in

TRACE_HEADER = "AWSTraceHeader"


class AwsProxy:
    def __init__(self) -> None:
        moto: Any = DomainDispatcherApplication(create_backend_app)
        moto.get_backend_for_host = cache(moto.get_backend_for_host)  # It lists a folder at every call.
        self._moto = moto
        self._lock = threading.Condition()
        self.policies = Policies({})
        self.denied: list[str] = []
        self.long_polls = True

    def answer(self, request: Request) -> Response:
        body = request.get_data()
        call = read_call(request)
        try:
            check_presigned(request, call)
            if lacking := self.policies.lacking(call):
                self.denied.append(f"{call.access_key} may not {lacking.action} on {lacking.resource}")
                raise RefusedError(403, "AccessDenied", self.denied[-1])
        except RefusedError as refusal:
            return refusal.response(call)
        if call.operation == "ReceiveMessage":
            return self._long_poll(request, call)
        if call.operation.startswith("SendMessage") and (trace := request.headers.get("X-Amzn-Trace-Id")):
            body = _with_trace(call, trace)
        response = self._forward(request, body)
        if response.status_code == 404 and call.service == "s3" and not self.policies.may_list(call):
            return RefusedError(403, "AccessDenied", "Access Denied").response(call)
        if call.operation.startswith(("SendMessage", "ChangeMessage")) or (
            call.service == "s3" and request.method in ("PUT", "POST")
        ):
            with self._lock:
                self._lock.notify_all()
        return response

    def _forward(self, request: Request, body: bytes) -> Response:
        environ = {key: value for key, value in request.environ.items() if key not in _STALE_AFTER_READING_BODY}
        environ |= {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        with self._lock:
            content, status, headers = run_wsgi_app(self._moto, environ, buffered=True)
        headers.remove("Date")  # The server adds its own.
        return Response(content, status, headers)

    def _long_poll(self, request: Request, call: Call) -> Response:
        """Watches moto's queue directly, since an empty receive would cost as much CPU as any other call."""
        deadline = time.monotonic() + (call.parameters.get("WaitTimeSeconds", 0) if self.long_polls else 0)
        with self._lock:
            queue = sqs_backends[ACCOUNT][REGION].queues.get(name_in(call.parameters["QueueUrl"]))
            while queue and not queue.messages:
                if (left := deadline - time.monotonic()) <= 0:
                    return Response("{}", content_type="application/x-amz-json-1.0")
                self._lock.wait(min(left, 0.2))  # Nothing signals that a hidden message is due.
            return self._forward(request, _json(call, WaitTimeSeconds=0))


_STALE_AFTER_READING_BODY = ("werkzeug.request", "wsgi.input_terminated", "HTTP_TRANSFER_ENCODING")


def _json(call: Call, **changes: object) -> bytes:
    return json.dumps(call.parameters | changes).encode()


def _with_trace(call: Call, trace: str) -> bytes:
    """SQS hands the sender's trace header to the receiver, and Lambda counts a chain's hops in it."""
    attributes = {"MessageSystemAttributes": {TRACE_HEADER: {"DataType": "String", "StringValue": trace}}}
    if "Entries" in call.parameters:
        return _json(call, Entries=[entry | attributes for entry in call.parameters["Entries"]])
    return _json(call, **attributes)
