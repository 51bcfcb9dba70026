"""Read a folder of transcribed pages with the real handler on surya's real weights, and score the text.

With an NVIDIA GPU the handler starts `vllm` itself; without one, this starts `llama-server`. Either must be on PATH.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from devstack.harness.commands import free_port
from devstack.harness.worker import one_worker
from devstack.samples.files import CHECKOUT
from handler.image.weights import COMMIT_FILE, download
from pagefleet.config import Limits, ModelConfig
from pagefleet.documents import open_document
from pagefleet.errors import PagefleetError
from pagefleet.schemas.results import PageResult
from pagefleet.schemas.worker import BOOT_LIMIT_SECONDS, BOOT_LIMIT_VARIABLE

_WEIGHTS = CHECKOUT / ".devstack/weights"
_CTX = 18_432
_PAGE_SECONDS = 3600  # A CPU is slow.


def error_rate(truth: str, text: str) -> float:
    """The character error rate, after normalising whitespace and dehyphenating line ends."""
    truth, text = (" ".join(unicodedata.normalize("NFKC", one).replace("-\n", "").split()) for one in (truth, text))
    return min(1.0, Levenshtein.distance(truth, text) / max(1, len(truth)))


@contextmanager
def served_model(weights: Path | None) -> Iterator[dict[str, object]]:
    """Get the weights, start llama-server if there is no GPU, and yield the model's configuration."""
    from surya.settings import settings

    has_gpu = shutil.which("nvidia-smi") is not None
    program = "vllm" if has_gpu else "llama-server"
    if weights is None:
        name = ModelConfig(engine="surya").weights_source if has_gpu else settings.SURYA_GGUF_REPO
        weights = _WEIGHTS / name
        download(weights, name, None)
        print(f"{name} at {(weights / COMMIT_FILE).read_text()}")
    if shutil.which(program) is None:
        sys.exit(f"{program} is not on PATH.")
    model = {"engine": "surya", "ctx": _CTX, "page_seconds": _PAGE_SECONDS, "weights": str(weights.resolve())}
    if has_gpu:
        yield model
        return
    port = free_port()
    files = ["-m", weights / settings.SURYA_GGUF_MODEL_FILE, "--mmproj", weights / settings.SURYA_GGUF_MMPROJ_FILE]
    flags = f"--host 127.0.0.1 --port {port} --parallel 1 --ctx-size {_CTX} --jinja --offline --log-disable".split()
    with subprocess.Popen([program, *files, *flags]) as server:
        try:
            yield model | {"server": f"http://127.0.0.1:{port}/v1", "fleet": {"pages_per_worker": 1}}
        finally:
            server.kill()


def read_pages(scans: list[Path], model: dict[str, object]) -> list[PageResult]:
    env = {BOOT_LIMIT_VARIABLE: str(BOOT_LIMIT_SECONDS)}
    with tempfile.TemporaryDirectory() as logs, one_worker({"models": {"surya": model}}, Path(logs), env) as fleet:
        for scan in scans:
            with open_document(scan, Limits()) as document:
                fleet.submit(document.page_file(1))
        deadline = time.monotonic() + BOOT_LIMIT_SECONDS + _PAGE_SECONDS * len(scans)
        while len(fleet.results) < len(scans):
            started = list(Path(logs).glob("*.log"))
            if len(started) > 1 or fleet.endpoint.jobs.counts()["FAILED"] or time.monotonic() > deadline:
                sys.exit("The worker failed:\n" + "".join(log.read_text()[-3000:] for log in started))
            time.sleep(1)
        return [fleet.results[number] for number in sorted(fleet.results)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="one-page scans, each with its transcription as NAME.txt")
    parser.add_argument("--weights", type=Path, help="a folder with the weights, to skip the download")
    arguments = parser.parse_args()
    files = sorted(arguments.folder.glob("*"))
    scans = [path for path in files if path.suffix != ".txt" and path.with_suffix(".txt").exists()]
    if not scans:
        sys.exit(f"{arguments.folder} has no scan with a transcription beside it.")
    with served_model(arguments.weights) as model:
        pages = read_pages(scans, model)
    rates = [
        error_rate(scan.with_suffix(".txt").read_text(), page.text) for scan, page in zip(scans, pages, strict=True)
    ]
    for scan, page, rate in zip(scans, pages, rates, strict=True):
        print(f"{rate:7.2%}  {page.status:10}{scan.name}  {' '.join(reason.code for reason in page.reasons)}")
    print(
        f"{len(rates)} pages: mean character error {statistics.mean(rates):.2%}, median {statistics.median(rates):.2%}"
    )


if __name__ == "__main__":
    try:
        main()
    except PagefleetError as error:
        sys.exit(error.message)
