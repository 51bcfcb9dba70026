"""The manual's pages, their code blocks, and a way to run their shell commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

from devstack.samples.files import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
# Their commands need no deployment. Those of every other page are run against the local stack.
LOCAL_PAGES = ("README.md", "tutorial.md", "ocr-a-folder.md", "make-a-searchable-pdf.md", "use-a-model-server.md")
LOCAL_PAGES += ("use-your-own-gpu.md", "use-runpod-without-aws.md", "compare-models.md")

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These need an account, Docker, vLLM or an installation. Other tests cover them as far as that can be done.
_NOT_RUN = re.compile(r".*(\b(make|docker|pip|vllm|pagefleet serve|aws|export PAGEFLEET_API)\b|\.venv/bin/).*\n")
_STOP_AT_ERRORS = 'set -euo pipefail; curl() { command curl --fail --silent --show-error "$@"; }\n'
_SEPARATOR = "=== next block ==="
_BLOCKS = {page.name: _BLOCK.findall(page.read_text()) for page in PAGES}
assert len(_BLOCKS) == len(PAGES), "Pages are known by their file names, so those must differ."


def examples(language):
    """The code blocks in that language, by the file name of their page."""
    found = {name: [code for kind, code in blocks if kind == language] for name, blocks in _BLOCKS.items()}
    return {name: blocks for name, blocks in found.items() if blocks}


def shell_steps(page):
    """Each `sh` block's runnable commands, with the `text` block after it as their sample output, or None."""
    blocks = _BLOCKS[page]
    return [
        (commands, following if following_kind == "text" else None)
        for (kind, code), (following_kind, following) in zip(blocks, [*blocks[1:], ("", "")], strict=False)
        if kind == "sh" and (commands := _NOT_RUN.sub("", code))
    ]


def run_steps(steps, folder, environment=None, prelude=""):
    """Run the steps in one shell, as a reader would, and check that they succeed and print their sample output."""
    script = _STOP_AT_ERRORS + prelude + f"echo '{_SEPARATOR}'\n".join(commands for commands, _ in steps)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | (environment or {}) | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    for (commands, sample), output in zip(steps, done.stdout.split(f"{_SEPARATOR}\n"), strict=True):
        if sample is not None:
            assert _comparable(output) == _comparable(sample), f"{commands}\nnow prints:\n\n{output}"


def _comparable(output):
    """Files finish in any order, so their progress lines are compared apart from the rest."""
    lines = output.strip().splitlines()
    return sorted(line for line in lines if " -> " in line), [line for line in lines if " -> " not in line]
