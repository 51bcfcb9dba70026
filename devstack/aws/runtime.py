"""One instance of a Lambda function: a process that reads events from standard input, one per line."""

import json
import os
import sys
import time
import traceback
import uuid
from dataclasses import dataclass, field
from importlib import import_module

from devstack.loopback import become_child


@dataclass
class Context:
    deadline: float
    invoked_function_arn: str
    function_name: str = field(default_factory=lambda: os.environ["AWS_LAMBDA_FUNCTION_NAME"])
    memory_limit_in_mb: str = field(default_factory=lambda: os.environ["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"])
    aws_request_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def get_remaining_time_in_millis(self) -> int:
        return round((self.deadline - time.time()) * 1000)


def main() -> None:
    become_child()
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the handler prints is its log.
    module, _, name = os.environ["_HANDLER"].rpartition(".")
    handler = getattr(import_module(module), name)
    for line in sys.stdin:
        request = json.loads(line)
        os.environ["_X_AMZN_TRACE_ID"] = request["trace"]
        try:
            reply = json.dumps({"result": handler(request["event"], Context(request["deadline"], request["arn"]))})
        except Exception as error:  # noqa: BLE001 - Lambda reports whatever a handler raises
            traceback.print_exc()
            reply = json.dumps({"error": type(error).__name__})
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    main()
