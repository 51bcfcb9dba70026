"""The process that opens users' files for `guarded`. Requests and replies are lines of JSON, then any bytes."""

import ctypes
import errno
import io
import json
import math
import os
import signal
import sys
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

from pagefleet.config import Limits
from pagefleet.documents import Document, open_document
from pagefleet.documents.caps import capped, megabytes_used
from pagefleet.errors import PagefleetError

_MEGABYTES = 900
# qpdf keeps each page that it has copied in memory, until the file is opened afresh.
_MOST_MB_COPIED, _SHARE_FOR_COPIES = 128, 0.125
# A process that has kept more than this after its files were closed is not used again.
_MOST_IDLE_MB = 100
OUT_OF_MEMORY = 3
_EXIT_FOR_MEMORY = ctypes.CFUNCTYPE(None)(lambda: os._exit(OUT_OF_MEMORY))


class Opener:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Document, ExitStack]] = {}
        self._copied = Counter[str]()

    def answer(self, request: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
        handle = request["handle"]
        most_copied = min(_MOST_MB_COPIED, _SHARE_FOR_COPIES * request.get("megabytes", math.inf)) * 2**20
        if request.get("close") or self._copied[handle] > most_copied:
            self._close(handle)
        if request.get("close"):
            return {"is_bloated": not self._open and megabytes_used() > _MOST_IDLE_MB}, b""
        if handle not in self._open:  # Also when an earlier process died with it open.
            stack = ExitStack()
            opening = open_document(Path(request["path"]), Limits(**request["limits"]), request["password"])
            self._open[handle] = stack.enter_context(opening), stack
        document = self._open[handle][0]
        reply: dict[str, Any] = {"page_count": document.page_count}
        if "words" in request:
            from pagefleet.exports.searchable.making import make_searchable

            return reply | {"damaged": make_searchable(document, Path(request["words"]), Path(request["out"]))}, b""
        content = document.page_file(request["page"]) if "page" in request else b""
        self._copied[handle] += len(content)
        if request.get("text_layer"):
            return reply | {"reading": _from_text_layer(content, request["page"])}, b""
        return reply, _picture(content, *request["picture"]) if "picture" in request else content

    def _close(self, handle: str) -> None:
        del self._copied[handle]
        if handle in self._open:
            self._open.pop(handle)[1].close()


def _from_text_layer(page_file: bytes, number: int) -> str | None:
    from pypdfium2 import PdfiumError

    from pagefleet.documents.text_layer import page_from_text_layer

    with suppress(PdfiumError, ValueError):  # Whatever is wrong with the page, the engine will name it.
        return page.model_dump_json() if (page := page_from_text_layer(page_file, number)) else None
    return None


def _picture(page_file: bytes, rotation: int, side: int, quality: int) -> bytes:
    from pagefleet.documents.render import render_small, turned

    image, output = render_small(page_file, side), io.BytesIO()
    turned(image, rotation).save(output, "WEBP", quality=quality, method=2, icc_profile=b"", exif=b"")
    return output.getvalue()


def _end_when_memory_runs_out() -> None:
    """qpdf takes a failed allocation for a damaged stream, and would write a PDF that lacks that scan."""
    with suppress(OSError, AttributeError):
        set_new_handler = ctypes.CDLL("libstdc++.so.6")["_ZSt15set_new_handlerPFvvE"]
        set_new_handler(_EXIT_FOR_MEMORY)
    with suppress(OSError):  # Should the machine run out before the cap does, the kernel is to kill us, not our parent.
        Path("/proc/self/oom_score_adj").write_text("1000")


def _serve(opener: Opener, request: dict[str, Any], replies: IO[bytes]) -> None:
    """A request's `megabytes` are for the whole process, with all that it holds already."""
    megabytes = request["megabytes"] - megabytes_used() if "megabytes" in request else _MEGABYTES
    try:
        with capped(megabytes, request["seconds"]):
            reply, content = opener.answer(request)
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except PagefleetError as error:
        reply, content = {"error": [type(error).__name__, error.code, error.message]}, b""
    except OSError as error:
        if error.errno == errno.ENOMEM:
            os._exit(OUT_OF_MEMORY)
        reply, content = {"errno": error.errno}, b""
    replies.write(json.dumps(reply | {"size": len(content)}).encode() + b"\n")
    replies.write(content)
    replies.flush()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, whose end closes our input.
    _end_when_memory_runs_out()
    replies, opener = os.fdopen(os.dup(1), "wb"), Opener()
    os.dup2(2, 1)
    for line in sys.stdin:
        _serve(opener, json.loads(line), replies)


if __name__ == "__main__":
    main()
