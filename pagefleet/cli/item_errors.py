"""For the commands that act on many files or jobs."""

from collections.abc import Iterator
from contextlib import contextmanager

from pagefleet.cli.exits import FATAL_CODES, SOME_FAILED
from pagefleet.cli.printing import print_message
from pagefleet.errors import PagefleetError


class ItemErrors:
    """Reports an error with one file or job, so that the command can continue with the next."""

    status = 0

    @contextmanager
    def reported_for(self, subject: str) -> Iterator[None]:
        try:
            yield
        except PagefleetError as error:
            if error.code in FATAL_CODES:
                raise
            self.status = SOME_FAILED
            print_message(f"{subject} {error.code}: {error}")
        except BrokenPipeError:
            raise  # Nobody reads the output any more.
        except OSError as error:
            self.status = SOME_FAILED
            print_message(f"{subject} write_failed: {error}")
