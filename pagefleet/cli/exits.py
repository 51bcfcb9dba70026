"""Exit statuses, and what Ctrl-C prints."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer

from pagefleet.cli.printing import print_message

SOME_FAILED, WRONG_USAGE, SOME_NEED_REVIEW, INTERRUPTED = 1, 2, 3, 130
# These errors stop the command. Any other concerns one file, and the command continues with the next.
FATAL_CODES = {
    "invalid_options",
    "invalid_config",
    "unknown_model",
    "unauthorized",
    "forbidden",
    "api_error",
    "server_unavailable",
}
JOBS_KEEP_RUNNING = "Jobs that were already sent keep running: see pagefleet jobs list, and pagefleet jobs cancel."
PAGES_ARE_KEPT = "The pages that were read are kept. Run the same command again to resume."


def exit_status(statuses: Iterable[str]) -> int:
    """The exit status for documents, jobs or batches with these statuses."""
    incomplete = set(statuses) - {"complete", "estimated"}
    return 0 if not incomplete else SOME_NEED_REVIEW if incomplete == {"needs_review"} else SOME_FAILED


@contextmanager
def if_interrupted(what_happens_to_the_work: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print_message(f"Interrupted. {what_happens_to_the_work}")
        raise typer.Exit(INTERRUPTED) from None
