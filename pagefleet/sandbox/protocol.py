"""The messages between a parent and its sandbox. Each frame is a length followed by that many bytes.

A request is one frame: a pickled call, which the child can trust because its parent wrote it.
A reply is two frames: JSON, then the raw return value of a function that returns `bytes`. A file may have compromised
the child, so the parent never unpickles a reply. It validates it against the function's return annotation.
"""

import io
import json
import socket
import struct
import time
from collections.abc import Callable
from functools import cache, partial
from typing import IO, Any, Literal, get_type_hints

from pydantic import BaseModel, Field, TypeAdapter

from pagefleet.errors import DocumentError, PageError, UsageError

ObjectHook = Callable[[dict[str, Any]], object]
ARRAY_KEY = "$array"
"""A JSON object with this key is a NumPy array: its dtype, its shape and its data in base64."""
ERRORS = {kind.__name__: kind for kind in (DocumentError, PageError, UsageError)}
_LENGTH = struct.Struct("!Q")
_CHUNK_BYTES = 2**20


class CallError(RuntimeError):
    """The function raised an unexpected exception. The message is its traceback, and an OSError has an `errno`."""

    errno: int | None = None


class Failure(BaseModel):
    kind: Literal["DocumentError", "PageError", "UsageError"] | None = None
    code: str = ""
    message: str
    errno: int | None = Field(None, ge=0, lt=2**15)

    def as_exception(self) -> Exception:
        if self.kind:
            return ERRORS[self.kind](self.code, self.message)
        error = CallError(self.message)
        error.errno = self.errno
        return error


def decode(reply: bytes, returns: Any, object_hook: ObjectHook | None) -> object:
    """The return value, or the exception to raise. An invalid reply raises ValueError, TypeError or RecursionError."""
    failure, value = json.loads(reply, object_hook=object_hook)
    if failure is not None:
        return Failure.model_validate(failure).as_exception()
    return None if returns is bytes else _validator(returns).validate_python([value])[0]


@cache
def _validator(returns: Any) -> TypeAdapter[Any]:
    # pydantic takes no config for a bare dataclass, hence the tuple. Arrays are checked with `isinstance`.
    return TypeAdapter(tuple[returns], config={"arbitrary_types_allowed": True})


def return_type(function: Callable[..., object]) -> Any:
    """From the annotation of a function, or of the function inside a `partial`."""
    hints = get_type_hints(function.func if isinstance(function, partial) else function)
    if "return" not in hints:
        raise TypeError(f"{function} needs a return annotation, against which its reply is validated")
    _validator(hints["return"])  # An unsupported type must fail here, and not pass for an invalid reply.
    return hints["return"]


def send(connection: socket.socket, payload: bytes, deadline: float | None = None) -> None:
    for part in filter(None, (_LENGTH.pack(len(payload)), payload)):
        _set_deadline(connection, deadline)
        connection.sendall(part)


def receive(connection: socket.socket, output: IO[bytes], deadline: float | None = None) -> None:
    """Copies one frame to `output`. Raises EOFError, or TimeoutError once `time.monotonic` passes the deadline."""
    _copy(connection, header := io.BytesIO(), _LENGTH.size, deadline)
    _copy(connection, output, _LENGTH.unpack(header.getvalue())[0], deadline)


def _copy(connection: socket.socket, output: IO[bytes], size: int, deadline: float | None) -> None:
    while size:
        _set_deadline(connection, deadline)
        if not (chunk := connection.recv(min(size, _CHUNK_BYTES))):
            raise EOFError
        output.write(chunk)
        size -= len(chunk)


def _set_deadline(connection: socket.socket, deadline: float | None) -> None:
    if (seconds := None if deadline is None else deadline - time.monotonic()) is not None and seconds <= 0:
        raise TimeoutError
    connection.settimeout(seconds)
