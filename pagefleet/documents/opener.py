"""The process that opens users' files for `guarded`. Requests and replies are lines of JSON, then any bytes."""

import io
import json
import os
import signal
import sys
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pagefleet.config import Limits
from pagefleet.documents import Document, open_document
from pagefleet.documents.caps import capped
from pagefleet.errors import PagefleetError

_MEGABYTES = 900
# qpdf keeps each page that it has copied in memory, until the file is opened afresh.
_MOST_BYTES_COPIED = 128 * 2**20
_PAGE_INCHES = 11
OUT_OF_MEMORY = 3


class Opener:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Document, ExitStack]] = {}
        self._copied = Counter[str]()

    def answer(self, request: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
        handle = request["handle"]
        if request.get("close") or self._copied[handle] > _MOST_BYTES_COPIED:
            self._close(handle)
        if request.get("close"):
            return {}, b""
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
            reply["reading"] = _from_text_layer(content, request["page"])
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
    from pagefleet.documents.render import render, turned

    image, output = render(page_file, side // _PAGE_INCHES).image, io.BytesIO()
    image.thumbnail((side, side))
    turned(image, rotation).save(output, "WEBP", quality=quality, method=2, icc_profile=b"", exif=b"")
    return output.getvalue()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, whose end closes our input.
    replies, opener = os.fdopen(os.dup(1), "wb"), Opener()
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            with capped(_MEGABYTES, request["seconds"]):
                reply, content = opener.answer(request)
        except MemoryError:
            os._exit(OUT_OF_MEMORY)
        except PagefleetError as error:
            reply, content = {"error": [type(error).__name__, error.code, error.message]}, b""
        except OSError as error:
            reply, content = {"errno": error.errno}, b""
        replies.write(json.dumps(reply | {"size": len(content)}).encode() + b"\n")
        replies.write(content)
        replies.flush()


if __name__ == "__main__":
    main()
