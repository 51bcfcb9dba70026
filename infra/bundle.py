"""The Lambdas' code, built without Docker: wheels for Lambda's platform, and our own packages."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from pagefleet.errors import UsageError

CHECKOUT = Path(__file__).parent.parent
LAMBDA_PYTHON = "3.14"
# Not manylinux2014: for that platform, the resolver silently picks old versions of the image decoders.
_FOR_LAMBDA = ("--python-platform", "aarch64-manylinux_2_28", "--python-version", LAMBDA_PYTHON)
_REQUIREMENTS = CHECKOUT / "requirements/lambda.txt"
_SECONDS = 900


def build_bundle(folder: Path = CHECKOUT / ".deploy") -> Path:
    """Returns the folder to ship. The wheels are kept until their pins change."""
    pins = hashlib.sha256(_REQUIREMENTS.read_bytes() + repr(_FOR_LAMBDA).encode()).hexdigest()[:12]
    packages, bundle = folder / f"packages-{pins}", folder / "bundle"
    if not packages.exists():
        install_packages(packages, *_FOR_LAMBDA)
    assemble_bundle(packages, bundle)
    _precompile(bundle)
    return bundle


def install_packages(folder: Path, *target: str) -> None:
    """Install for this machine, unless `target` names another platform. The folder appears only once complete."""
    draft = folder.with_name(f"{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    flags = ["--quiet", "--no-deps", "--only-binary", ":all:", "--python", sys.executable, *target]
    done = _uv("pip", "install", *flags, "--target", str(draft), "-r", str(_REQUIREMENTS))
    if done.returncode:
        raise UsageError("bundle_failed", f"The Lambdas' packages cannot be installed: {done.stderr[-1500:]}")
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)


def assemble_bundle(packages: Path, bundle: Path) -> None:
    shutil.rmtree(bundle, ignore_errors=True)
    shutil.copytree(packages, bundle)
    shutil.rmtree(bundle / "bin", ignore_errors=True)  # Its scripts point to this machine's Python.
    for name in ("lambdas", "pagefleet"):
        shutil.copytree(CHECKOUT / name, bundle / name, ignore=shutil.ignore_patterns("__pycache__"))


def _precompile(bundle: Path) -> None:
    """Lambda cannot cache bytecode, so every cold start would compile. Skipped without Lambda's version of Python."""
    if python := _uv("python", "find", "--no-python-downloads", "--no-project", LAMBDA_PYTHON).stdout.strip():
        flags = ["-qq", "-j0", "--invalidation-mode", "unchecked-hash", "-s", str(bundle), "-p", "/var/task"]
        subprocess.run([python, "-I", "-m", "compileall", *flags, str(bundle)], timeout=_SECONDS)


def _uv(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-m", "uv", *arguments], capture_output=True, text=True, timeout=_SECONDS)


if __name__ == "__main__":
    install_packages(Path(sys.argv[1]))
