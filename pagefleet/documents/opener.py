"""The code that runs inside the sandbox for `sandboxed`: it keeps files open between calls and applies the limits."""

import ctypes
import errno
import io
import math
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

from pagefleet.config import Limits
from pagefleet.documents import PassedOver, open_document
from pagefleet.errors import PagefleetError
from pagefleet.sandbox.limits import megabytes_used, resource_limits
from pagefleet.schemas.results import PageResult

OUT_OF_MEMORY = 3
"""The exit status after a failed allocation."""
_DEFAULT_MB = 900
# qpdf keeps the fonts and dictionaries of each copied page in memory, so a file is reopened after this much is copied.
_MAX_COPIED_MB, _MAX_COPIED_SHARE = 128, 0.125
# A process that still holds more than this after its files were closed is replaced.
_MAX_IDLE_MB = 100
_EXIT_OUT_OF_MEMORY = ctypes.CFUNCTYPE(None)(lambda: os._exit(OUT_OF_MEMORY))


@dataclass(frozen=True)
class Source:
    """Every call names its file in full, because the process that opened it may have been replaced since."""

    handle: str
    path: Path
    limits: Limits
    password: str | None
    process_mb: int | None
    """The memory limit for the whole process, including all that it already holds."""


class OpenFile:
    def __init__(self, source: Source) -> None:
        self.stack, self.copied_bytes = ExitStack(), 0
        self.document = self.stack.enter_context(open_document(source.path, source.limits, source.password))


_files: dict[str, OpenFile] = {}


def run(source: Source, cpu_seconds: float, function: Callable[..., object], *args: object) -> object:
    """Calls `function(open_file, *args)` within the limits."""
    _prepare_process()
    max_copied_mb = min(_MAX_COPIED_MB, _MAX_COPIED_SHARE * (source.process_mb or math.inf))
    try:
        megabytes = _DEFAULT_MB if source.process_mb is None else source.process_mb - megabytes_used()
        with resource_limits(megabytes, cpu_seconds):
            if source.handle in _files and _files[source.handle].copied_bytes > max_copied_mb * 2**20:
                close(source.handle)
            if source.handle not in _files:
                _files[source.handle] = OpenFile(source)
            return function(_files[source.handle], *args)
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            os._exit(OUT_OF_MEMORY)
        raise
    except PagefleetError:
        raise
    except Exception:  # noqa: BLE001 - a parser is in an unknown state, so this counts as a crash
        os._exit(1)


def close(handle: str) -> bool:
    """Returns whether this process should be replaced."""
    if handle in _files:
        _files.pop(handle).stack.close()
    return not _files and megabytes_used() > _MAX_IDLE_MB


def page_count(file: OpenFile) -> int:
    return file.document.page_count


def page_file(file: OpenFile, number: int) -> bytes:
    content = file.document.page_file(number)
    file.copied_bytes += len(content)
    return content


def text_layer(file: OpenFile, number: int) -> PageResult | PassedOver:
    from pypdfium2 import PdfiumError

    from pagefleet.documents.text_layer import page_from_text_layer

    content = page_file(file, number)
    with suppress(PdfiumError, ValueError):  # The OCR engine will report whatever is wrong with the page.
        return page_from_text_layer(content, number)
    return "unreadable"


def thumbnail(file: OpenFile, number: int, rotation: int, side: int, quality: int) -> bytes:
    from pagefleet.documents.render import render_thumbnail, rotated

    image, output = render_thumbnail(page_file(file, number), side), io.BytesIO()
    rotated(image, rotation).save(output, "WEBP", quality=quality, method=2, icc_profile=b"", exif=b"")
    return output.getvalue()


@cache
def _prepare_process() -> None:
    import_module("pagefleet.documents.pdf")  # Under a tight memory limit, loading its libraries would fail.
    # qpdf treats a failed allocation as a damaged stream, and would write a PDF without that scan. So exit instead.
    with suppress(OSError, AttributeError):
        set_new_handler = ctypes.CDLL("libstdc++.so.6")["_ZSt15set_new_handlerPFvvE"]
        set_new_handler(_EXIT_OUT_OF_MEMORY)
    with suppress(OSError):  # If the machine runs out of memory first, the kernel should kill us and not our parent.
        Path("/proc/self/oom_score_adj").write_text("1000")
