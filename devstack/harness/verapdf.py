"""veraPDF, the reference validator of PDF/A."""

import json
import shutil
import subprocess
from pathlib import Path

VERAPDF = shutil.which("verapdf")


def broken_rules(folder: Path) -> dict[str, list[str]]:
    """For each PDF in the folder, by name, the rules of PDF/A-2b that it breaks. One call, since Java starts slowly."""
    command = [str(VERAPDF), "--flavour", "2b", "--format", "json", str(folder)]
    report = json.loads(subprocess.run(command, capture_output=True, text=True, timeout=3000).stdout)["report"]
    broken = {}
    for job in report["jobs"]:
        name = Path(job["itemDetails"]["name"]).name
        if "validationResult" not in job:
            broken[name] = [str(job.get("taskException"))]
            continue
        (result,) = job["validationResult"]
        broken[name] = [f"{rule['clause']}: {rule['description']}" for rule in result["details"]["ruleSummaries"]]
        assert result["compliant"] == (not broken[name])
    return broken
