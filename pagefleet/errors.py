"""Failures that a user can act on. Each has a code from schemas/reasons.toml, and a message that says what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pagefleet.schemas.reasons import Reason
    from pagefleet.schemas.results import PageResult


class PagefleetError(Exception):
    def __init__(self, code: str, message: str) -> None:
        # Both go to the base class so that the error survives pickling between processes.
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message

    @property
    def reason(self) -> "Reason":
        from pagefleet.schemas.reasons import Reason  # Imported here, so that `--help` need not load pydantic.

        return Reason(code=self.code, message=self.message)


class UsageError(PagefleetError):
    """A setting, an option or the installation is wrong. No document is at fault."""


class ApiError(PagefleetError):
    """The deployment refused a request, or could not be reached."""


class WaitTimeoutError(PagefleetError):
    """A job did not finish within the timeout. It keeps running."""


class DocumentError(PagefleetError):
    """The file cannot be read, and trying again will not help."""


class PageError(PagefleetError):
    """One page cannot be read. The other pages of its document are not affected."""


class ServerError(PagefleetError):
    """The model server cannot be used just now. This does not mean that the page is bad, or that the server is dead."""

    partial: "PageResult | None" = None


class ServerDeadError(ServerError):
    """There is definite evidence that the model server will read no more pages."""


@contextmanager
def damage_as(error_type: type[PagefleetError], message: str) -> Iterator[None]:
    """Turn a parser's errors into `corrupt_file`. A parser can raise nearly any exception on a damaged file."""
    try:
        yield
    except (PagefleetError, MemoryError):
        raise
    except Exception as error:
        raise error_type("corrupt_file", message) from error
