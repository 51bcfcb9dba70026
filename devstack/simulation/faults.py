"""Where a run may go wrong. Every call that a function makes passes through here."""

from collections import Counter
from dataclasses import dataclass

from botocore.exceptions import ClientError

from devstack.aws.functions import InvocationError


class Death(BaseException):
    """No handler catches it, and whatever its `finally` blocks try to write is refused."""


class ThrottledError(ClientError):
    def __init__(self):
        super().__init__({"Error": {"Code": "ThrottlingException"}}, "")


@dataclass
class Invocation:
    function: str
    dead: bool = False


class Faults:
    """None at all. A subclass chooses some."""

    def __init__(self):
        self.running, self.calls, self.deaths = [], Counter(), Counter()

    def deliveries(self):
        """How late each copy of a message is."""
        return [0]

    def index_lags(self):
        return False

    def is_throttled(self):
        return False

    def dies_after_write(self):
        return False

    def meanwhile(self):
        """May run something else between two calls of a function."""

    def invoke(self, function, handler):
        self.running.append(Invocation(function))
        try:
            return handler()
        except (Death, ThrottledError) as error:
            raise InvocationError(function) from error
        finally:
            self.running.pop()

    def call(self, make_call, *, writes, throttled):
        if not self.running:
            return make_call()
        invocation = self.running[-1]
        if invocation.dead:
            raise Death
        self.meanwhile()
        self.calls[invocation.function] += 1
        if self.is_throttled():
            return throttled()
        answer = make_call()
        if writes and self.dies_after_write():
            invocation.dead = True
            self.deaths[invocation.function] += 1
            raise Death
        return answer
