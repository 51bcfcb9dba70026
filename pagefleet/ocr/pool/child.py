"""A pool process: runs the calls that arrive on standard input, and never outlives its parent."""

import os
import pickle
import sys
import threading
import time
import traceback

from pagefleet.errors import PagefleetError
from pagefleet.ocr.pool.framing import HEADER, frame


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _answer(request: bytes) -> bytes:
    try:
        function, args = pickle.loads(request)
        return frame((True, function(*args)))
    except PagefleetError as error:
        return frame((False, error))
    except Exception:  # noqa: BLE001 - not every exception survives pickling, but its text does
        return frame((False, RuntimeError(traceback.format_exc())))


def main() -> None:
    threading.Thread(target=_exit_with, args=(int(sys.argv[1]),), daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    # Decoders print their complaints about a damaged file; the page's result says what matters.
    quiet = os.open(os.devnull, os.O_WRONLY)
    os.dup2(quiet, 1)
    os.dup2(quiet, 2)
    while header := sys.stdin.buffer.read(HEADER.size):
        replies.write(_answer(sys.stdin.buffer.read(HEADER.unpack(header)[0])))
        replies.flush()


if __name__ == "__main__":
    main()
