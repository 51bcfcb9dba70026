"""OCR at scale: every page is read whole or says why not.

The names in `__all__` are the public Python interface. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pagefleet.client import Client
    from pagefleet.client.asynchronous import AsyncClient
    from pagefleet.errors import ApiError, PagefleetError, UsageError, WaitTimeoutError
    from pagefleet.run.reader import Reader, read
    from pagefleet.run.reviewing import accept, correct, withdraw
    from pagefleet.schemas.batches import BatchView
    from pagefleet.schemas.chunks import Chunk
    from pagefleet.schemas.erasures import ErasureView
    from pagefleet.schemas.jobs import JobView
    from pagefleet.schemas.reasons import Reason
    from pagefleet.schemas.results import Block, DocumentResult, PageResult, Settings, Summary, TextLine
    from pagefleet.schemas.reviews import Change, PageView, ReviewRequest
else:
    # Imported lazily: the command, the Lambdas and every child process import this package before anything else.
    _MODULES = {
        "AsyncClient": "client.asynchronous",
        "BatchView": "schemas.batches",
        "Chunk": "schemas.chunks",
        "Client": "client",
        "ErasureView": "schemas.erasures",
        "JobView": "schemas.jobs",
        "Reason": "schemas.reasons",
        "Reader": "run.reader",
        "read": "run.reader",
        **dict.fromkeys(("accept", "correct", "withdraw"), "run.reviewing"),
        **dict.fromkeys(("Change", "PageView", "ReviewRequest"), "schemas.reviews"),
        **dict.fromkeys(("ApiError", "PagefleetError", "UsageError", "WaitTimeoutError"), "errors"),
        **dict.fromkeys(
            ("Block", "DocumentResult", "PageResult", "Settings", "Summary", "TextLine"), "schemas.results"
        ),
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'pagefleet' has no attribute {name!r}")
        return getattr(import_module(f"pagefleet.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})


__all__ = [
    "ApiError",
    "AsyncClient",
    "BatchView",
    "Block",
    "Change",
    "Chunk",
    "Client",
    "DocumentResult",
    "ErasureView",
    "JobView",
    "PageResult",
    "PageView",
    "PagefleetError",
    "Reader",
    "Reason",
    "ReviewRequest",
    "Settings",
    "Summary",
    "TextLine",
    "UsageError",
    "WaitTimeoutError",
    "accept",
    "correct",
    "read",
    "withdraw",
]
