"""`python packages.py ARGUMENTS...`: install what only this model's engine needs.

It imports nothing of pagefleet's, so that the image's layer of packages outlives a change to the code.
"""

import subprocess
import sys

_SECONDS = 3600


def install(packages: list[str]) -> None:
    def pip(*arguments: str) -> None:
        command = ["python3", "-m", "uv", "pip", *arguments, "--no-config", "--python", sys.executable]
        subprocess.run(command, check=True, timeout=_SECONDS)

    if any(package.startswith("onnxruntime-gpu") for package in packages):  # The two builds hold the same files.
        pip("uninstall", "onnxruntime")
    if packages:
        pip("install", "--no-cache", "--compile-bytecode", "--constraint", "requirements/worker.txt", *packages)


if __name__ == "__main__":
    install(sys.argv[1:])
