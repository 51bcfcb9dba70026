"""`make demo`: send the examples through the whole pipeline, and print what the worker read."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from devstack.launch import launch, say
from devstack.loopback import CHECKOUT
from pagefleet import DocumentResult
from pagefleet.schemas.formats import RESULT_FILE

_WAIT_SECONDS = 600


def main() -> int:
    with tempfile.TemporaryDirectory() as out:
        with launch(None) as stack:
            say("The pipeline is running on loopback. Sending the examples to its API.")
            command = [
                "pagefleet",
                "ocr",
                str(CHECKOUT / "examples/scans"),
                "--out",
                out,
                "--timeout",
                str(_WAIT_SECONDS),
            ]
            done = subprocess.run(
                [sys.executable, "-m", *command],
                env=os.environ | stack.environment(),
                capture_output=True,
                text=True,
                timeout=2 * _WAIT_SECONDS,
            )
        documents = [
            DocumentResult.model_validate_json(path.read_bytes()) for path in sorted(Path(out).glob(f"*/{RESULT_FILE}"))
        ]
    pages = [(document.name, page) for document in documents for page in document.pages]
    for name, page in pages:
        print(f"\n===== {name}, page {page.page} =====\n{page.text or f'({page.status})'}")
    print(f"\n{'file':<20}{'page':>4}  {'status':<10}{'characters':>10}  read by")
    for name, page in pages:
        print(f"{name:<20}{page.page:>4}  {page.status:<10}{len(page.text):>10}  {page.diagnostics.get('worker_id')}")
    if done.returncode:
        say(f"{done.stderr}\nThe logs are in {stack.logs}")
    return done.returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
