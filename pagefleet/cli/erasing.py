"""What `pagefleet jobs erase` and `pagefleet batch delete` share: the wait for an erasure, and its outcome."""

from typing import TYPE_CHECKING

from pagefleet.cli.exits import if_interrupted
from pagefleet.cli.printing import print_json, print_lines, print_message

if TYPE_CHECKING:
    from pagefleet.client import Client
    from pagefleet.schemas.erasures import ErasureView


def watch_erasure(client: "Client", erasure: "ErasureView", seconds: int, as_json: bool) -> "ErasureView":
    print_message(f"The erasure {erasure.id} has begun.")
    with if_interrupted("The erasure continues."):
        erasure = client.wait(erasure, timeout=seconds)
    if as_json:
        print_json(erasure)
    else:
        print_lines(f"Erased. Jobs: {erasure.jobs:,}; report rows: {erasure.rows:,}; uploads: {erasure.uploads:,}")
    return erasure
