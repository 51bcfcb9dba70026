"""How a command ends."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer

from pagefleet.cli.printing import say

SOME_FAILED, WRONG_USAGE, SOME_NEED_REVIEW, INTERRUPTED = 1, 2, 3, 130
# Any other error concerns one file, and the command goes on to the next.
WRONG_FOR_ALL = {
    "invalid_options",
    "invalid_config",
    "unknown_model",
    "unauthorized",
    "api_error",
    "server_unavailable",
}
JOBS_GO_ON = "Jobs that were sent go on: see pagefleet jobs list, and pagefleet jobs cancel."
PAGES_ARE_KEPT = "The pages that were read are kept, and the same command goes on from them."


def exit_status(statuses: Iterable[str]) -> int:
    """For documents, jobs or batches."""
    short = set(statuses) - {"complete", "estimated"}
    return 0 if not short else SOME_NEED_REVIEW if short == {"needs_review"} else SOME_FAILED


@contextmanager
def if_interrupted(what_stands: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(f"Interrupted. {what_stands}")
        raise typer.Exit(INTERRUPTED) from None
