"""`python weights.py FOLDER NAME [REVISION]`: download a model's weights at one commit, and note which.

It imports nothing of pagefleet's, so that the image's layer of weights outlives a change to the code.
"""

import shutil
import sys
from pathlib import Path

COMMIT_FILE = "commit.txt"


def download(folder: Path, name: str, revision: str | None) -> None:
    import huggingface_hub as hub

    try:
        # A branch or a tag is turned into a commit first, so that all files are of one.
        commit = hub.model_info(name, revision=revision, timeout=60).sha
        hub.snapshot_download(name, revision=commit, local_dir=folder)
    except Exception as error:  # noqa: BLE001 - the hub's errors have no common type
        cause = str(error).strip().partition("\n")[0]
        sys.exit(
            f"{name} at {revision or 'main'} cannot be downloaded ({cause}). Check `weights` and `revision`, "
            "and give a token in HF_TOKEN if the model is gated."
        )
    shutil.rmtree(folder / ".cache", ignore_errors=True)
    (folder / COMMIT_FILE).write_text(str(commit))


if __name__ == "__main__":
    folder, *source = sys.argv[1:]
    if source:  # An embedded engine, or a model with a `server`, has none.
        download(Path(folder), source[0], source[1] if source[1:] else None)
