"""The sandbox's process. It runs the calls that arrive on standard input, and exits when its parent is gone."""

import base64
import io
import os
import pickle
import shutil
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import Any

from PIL import Image
from pydantic_core import to_json

from pagefleet.sandbox.protocol import ARRAY_KEY, ERRORS, receive, send


def _watch(parent: int, scratch: str) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _serve_one(connection: socket.socket) -> None:
    receive(connection, request := io.BytesIO())
    try:
        value = pickle.loads(request.getvalue())()
        value, raw = (None, value) if isinstance(value, bytes) else (value, b"")
        reply = to_json([None, value], fallback=_encode_array)
    except Exception as error:  # noqa: BLE001 - the parent decides what each failure means
        reply, raw = to_json([_failure(error), None]), b""
    send(connection, reply)
    send(connection, raw)


def _failure(error: Exception) -> dict[str, object]:
    for name, kind in ERRORS.items():
        if isinstance(error, kind):
            return {"kind": name, "code": error.code, "message": error.message.encode(errors="replace")}
    trace = "".join(traceback.format_exception(error)).encode(errors="replace")
    return {"message": trace, "errno": (error.errno or 0) if isinstance(error, OSError) else None}


def _encode_array(value: Any) -> object:
    if type(value).__module__ != "numpy":  # The Lambdas have no NumPy to import.
        raise TypeError(f"A sandbox cannot return a {type(value).__name__}")
    data = base64.b64encode(value.tobytes())
    return {ARRAY_KEY: [value.dtype.str, value.shape, data]} if value.shape else value.item()


def main() -> None:
    os.dup2(1, 2)  # The null device. Decoders print warnings about damaged files, which the results already cover.
    connection = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    # Pillow's limit is lower than `limits.max_pixels`, which is checked for each frame before it is decoded.
    Image.MAX_IMAGE_PIXELS = None
    threading.stack_size(2**18)  # The default of 8 MB would count against the memory limit.
    watchdog = threading.Thread(target=_watch, args=(int(sys.argv[1]), os.environ["TMPDIR"]), daemon=True)
    watchdog.start()
    threading.stack_size(0)
    with suppress(EOFError, ConnectionError):
        while True:
            _serve_one(connection)
    watchdog.join()  # The parent has closed the connection, so it is dead or about to kill this process.


if __name__ == "__main__":
    main()
