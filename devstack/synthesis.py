"""The CloudFormation template for a configuration, cached until the configuration or the code behind it changes."""

import fcntl
import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from devstack.loopback import CHECKOUT
from pagefleet.config import Config
from pagefleet.errors import UsageError

_CACHE = CHECKOUT / ".devstack/templates"
_SYNTHESIS_SECONDS = 600
# What a synthesis imports. tests/test_infra.py fails if it imports anything else of ours.
_SOURCES = ("infra/*.py", "pagefleet/*.py", *(f"pagefleet/{name}/**/*.py" for name in ("cloud", "config", "schemas")))


def template_sources() -> list[Path]:
    return sorted(path for pattern in _SOURCES for path in CHECKOUT.glob(pattern))


def template_for(config: Config, say: Callable[[str], None], cache: Path = _CACHE, *, here: bool = False) -> Path:
    """`here` synthesises in this process. CDK then stays loaded, which makes each further template faster."""
    digest = hashlib.sha256(f"{_as_json(config)} {version('aws-cdk-lib')} {version('cdk-nag')}".encode())
    for source in template_sources():
        digest.update(source.read_bytes())
    path = cache / f"{digest.hexdigest()[:24]}.json"
    cache.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another process may be writing this very template.
        if not path.exists():
            say("Synthesising the stack...")
            (_synthesise if here else _synthesise_in_child)(config, path)
    return path


def _as_json(config: Config) -> str:
    return config.model_dump_json(exclude_unset=True)


def _synthesise_in_child(config: Config, path: Path) -> None:
    """CDK's Node process ends with the child, instead of staying for the life of the local stack."""
    done = subprocess.run(
        [sys.executable, "-m", __name__, str(path)],
        input=_as_json(config),
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
        timeout=_SYNTHESIS_SECONDS,
    )
    if done.returncode:
        raise UsageError("synthesis_failed", f"The stack cannot be synthesised:\n{done.stderr[-3000:]}")


def _synthesise(config: Config, path: Path) -> None:
    from infra.app import synthesise

    # The functions and the workers run from the checkout, so any code and any image will do.
    images = dict.fromkeys(config.models, "checkout")
    with tempfile.TemporaryDirectory() as code, tempfile.TemporaryDirectory(dir=path.parent) as out:
        synthesise(config, Path(code), images, Path(out), validate=False).replace(path)


if __name__ == "__main__":
    try:
        _synthesise(Config.model_validate_json(sys.stdin.read()), Path(sys.argv[1]))
    except UsageError as error:
        sys.exit(error.message)
