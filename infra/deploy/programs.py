"""The programs that a deploy runs: Docker, and CDK's command line."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pagefleet.errors import PagefleetError

KEY_VARIABLE = "RUNPOD_API_KEY"
_CDK = "aws-cdk@2.1149.0"
_LONGEST_SECONDS = 3 * 3600


class DeployError(PagefleetError):
    """A step failed after the checks had passed. Running the command again resumes from that step."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(command: Sequence[str], *, stdin: str | None = None, env: dict[str, str] | None = None) -> None:
    try:
        status = subprocess.run(
            command, input=stdin, text=True, env=_environment() | (env or {}), timeout=_LONGEST_SECONDS
        ).returncode
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DeployError("step_failed", f"{Path(command[0]).name} did not finish: {error}") from None
    if status:
        message = f"{Path(command[0]).name} failed with status {status}; its own message is above."
        raise DeployError("step_failed", message)


def docker_is_running() -> bool:
    try:
        return not subprocess.run(["docker", "info"], capture_output=True, env=_environment(), timeout=60).returncode
    except (OSError, subprocess.TimeoutExpired):
        return False


def npx() -> list[str] | None:
    if shutil.which("npx"):
        return ["npx"]
    # The Node that the Makefile installs comes with npm.
    node = Path(os.environ.get("JSII_NODE", "absent"))
    script = node.parent.parent / "lib/node_modules/npm/bin/npx-cli.js"
    return [str(node), str(script)] if script.exists() else None


def cdk(region: str, *arguments: str) -> None:
    env = {"AWS_REGION": region, "AWS_DEFAULT_REGION": region, "npm_config_update_notifier": "false"}
    run([*(npx() or ["npx"]), "--yes", _CDK, *arguments, "--no-notices"], env=env)


def _environment() -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    if node := environment.get("JSII_NODE"):
        environment["PATH"] = f"{environment.get('PATH', os.defpath)}{os.pathsep}{Path(node).parent}"
    return environment
