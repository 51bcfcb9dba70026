"""The COPY and RUN steps of Dockerfile.worker's last stages, run in folders and not in containers."""

import hashlib
import re
import shutil
import subprocess
import sys

from devstack.samples.files import CHECKOUT

DOCKERFILE = (CHECKOUT / "Dockerfile.worker").read_text()


def _steps(heading):
    stage = re.search(rf"^FROM {heading}\n(.*?)(^FROM |\Z)", DOCKERFILE.replace("\\\n", ""), re.MULTILINE | re.DOTALL)
    return re.findall(r"^(COPY|RUN) (?:--mount=\S+)?(.*)", stage[1], re.MULTILINE)


class Build:
    """Stops at a step that fails, or after the one that contains `until`. Our Python replaces the image's venv."""

    def __init__(self, context, folder, env, until):
        self.returncode, self.stdout, self.stderr = 0, "", ""
        self.inputs = {}
        """For each RUN, a hash of all that its stage has copied before it, which is Docker's cache key."""
        shutil.rmtree(folder, ignore_errors=True)
        shared = [step for step in _steps(r"\$\{BASE\} AS environment") if step[0] == "COPY"]
        for name, heading in {"plan": "environment AS plan", "image": "environment"}.items():
            stage, copied = folder / name, hashlib.sha256()
            stage.mkdir(parents=True)
            for kind, step in shared + _steps(heading):
                if kind == "COPY":
                    copied.update(_copy(step, context, stage))
                    continue
                self.inputs[step] = copied.hexdigest()
                command = step.replace("venv/bin/python", f'"{sys.executable}"')
                done = subprocess.run(command, shell=True, cwd=stage, env=env, capture_output=True, text=True)
                self.returncode, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr
                if done.returncode or (until and until in step):
                    return


def _copy(step, context, stage):
    """Returns the bytes that it copied."""
    *sources, target = step.replace("--from=plan /opt/pagefleet", str(stage.parent / "plan")).split()
    content = b""
    for source in (context / name for name in sources):
        if source.is_dir():
            shutil.copytree(source, stage / target)
        else:
            (stage / target).mkdir(exist_ok=True)
            shutil.copy(source, stage / target)
        content += b"".join(path.read_bytes() for path in [source, *sorted(source.rglob("*"))] if path.is_file())
    return content
