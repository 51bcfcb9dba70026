"""Failures that a user can act on. Each has a stable code and a message that says what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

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
    def reason(self) -> Reason:
        return Reason(code=self.code, message=self.message)


class UsageError(PagefleetError):
    """A setting, an option or the installation is wrong. No document is at fault."""


class ApiError(PagefleetError):
    """The deployment refused a request, or could not be reached."""


class WaitTimeoutError(PagefleetError):
    """A job was not done in the time that it was given. It goes on."""


class DocumentError(PagefleetError):
    """The file cannot be read, and trying again will not help."""


class PageError(PagefleetError):
    """One page cannot be read. The other pages of its document are not affected."""


class ServerError(PagefleetError):
    """The model server cannot be used just now. It says nothing against the page, or for a restart."""

    partial: PageResult | None = None


class ServerDeadError(ServerError):
    """There is definite evidence that the model server will read no more pages."""


@contextmanager
def damage_as(error_type: type[PagefleetError], message: str) -> Iterator[None]:
    """A parser that meets a damaged file can raise nearly anything, and all of it means the same."""
    try:
        yield
    except (PagefleetError, MemoryError):
        raise
    except Exception as error:
        raise error_type("corrupt_file", message) from error
