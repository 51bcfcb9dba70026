"""The synthesised template for a configuration, kept until anything that it depends on changes."""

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


def template_for(config: Config, say: Callable[[str], None], cache: Path = _CACHE, *, here: bool = False) -> Path:
    """`here` keeps CDK loaded in this process, which makes each further template several times quicker."""
    config_json = config.model_dump_json(exclude_unset=True)
    digest = hashlib.sha256(f"{config_json} {version('aws-cdk-lib')} {version('cdk-nag')}".encode())
    for source in sorted([*CHECKOUT.glob("infra/**/*.py"), *CHECKOUT.glob("pagefleet/**/*.py")]):
        digest.update(source.read_bytes())
    path = cache / f"{digest.hexdigest()[:24]}.json"
    if not path.exists():
        say("Synthesising the stack...")
        cache.mkdir(parents=True, exist_ok=True)
        if here:
            _synthesise(config, path)
            return path
        # A process of its own, so that CDK's Node does not stay for the life of the stack.
        done = subprocess.run(
            [sys.executable, "-m", __name__, str(path)],
            input=config_json,
            cwd=CHECKOUT,
            capture_output=True,
            text=True,
            timeout=_SYNTHESIS_SECONDS,
        )
        if done.returncode:
            raise UsageError("synthesis_failed", f"The stack cannot be synthesised:\n{done.stderr[-3000:]}")
    return path


def _synthesise(config: Config, path: Path) -> None:
    from infra.app import synthesise

    with tempfile.TemporaryDirectory(dir=path.parent) as out:
        # The functions and the workers run from the checkout, so any code and any image will do.
        synthesise(config, CHECKOUT / "lambdas", dict.fromkeys(config.models, "checkout"), Path(out)).replace(path)


if __name__ == "__main__":
    try:
        _synthesise(Config.model_validate_json(sys.stdin.read()), Path(sys.argv[1]))
    except UsageError as error:
        sys.exit(error.message)
