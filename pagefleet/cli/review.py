"""`pagefleet review`: serving the review app until it is interrupted."""

import os
import signal
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

from pagefleet.cli.exits import SOME_FAILED, if_interrupted
from pagefleet.cli.printing import print_message
from pagefleet.errors import UsageError
from pagefleet.review.archive import Archive, Choices
from pagefleet.review.serving import serving

__all__ = ["Choices", "serve"]
_THREAD_SWITCH_SECONDS = 0.0002


def serve(results: Path | None, api: str | None, port: int | None, choices: Choices) -> int:
    # At the default of 5 ms, a request would wait that long for the indexing thread after each row and system call.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    archive = _open_archive(results, api, choices)
    unwritten = "The reviews are saved. pagefleet review or pagefleet export will write them into the files."
    with if_interrupted(unwritten), closing(archive):
        with suppress(KeyboardInterrupt), serving(archive, port, choices.by) as address:
            print(address, flush=True)
            print_message("Open that address in a browser. Press ? there for the keys, and Ctrl-C here to stop.")
            threading.Event().wait()
        print_message("Stopping, once the results' files show every review.")
    for warning in archive.warnings():
        print_message(warning)
    return SOME_FAILED if archive.warnings() else 0


def _open_archive(results: Path | None, api: str | None, choices: Choices) -> Archive:
    if results and api:
        raise UsageError("invalid_options", "Give either a folder of results or --api, not both.")
    if choices.by is not None and not 0 < len(choices.by.strip()) <= 200:
        raise UsageError("invalid_options", "--by must be a name of 1 to 200 characters.")
    if results or not (api or os.environ.get("PAGEFLEET_API")):
        from pagefleet.review.folder import FolderArchive

        return FolderArchive(results or Path("results"), choices)
    if choices.server:
        raise UsageError("invalid_options", "A deployment has its own model servers, so it cannot go with --server.")
    from pagefleet.review.deployment import DeploymentArchive, ReviewClient

    return DeploymentArchive(ReviewClient(api), choices)
