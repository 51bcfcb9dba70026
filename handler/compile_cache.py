"""vLLM's and Triton's compile caches, kept between boots on a network volume.

They travel as one archive, since a volume creates only about 70 small files a second. No fault of the volume's fails
a boot: the worker then compiles, as it would without one.
"""

import asyncio
import hashlib
import logging
import shutil
import subprocess
import time
import uuid
from collections.abc import Callable
from pathlib import Path

logger = logging.getLogger(__name__)

_STEP_SECONDS = 60
# The second save is for the kernels that are compiled only when the first pages arrive.
_PAUSES_BEFORE_SAVING = (0, 120)
_UNUSED_SECONDS = 30 * 86_400


class CompileCache:
    def __init__(self, volume: Path, depends_on: list[str]) -> None:
        """`depends_on` names the image and the flags. Each kind of GPU gets an archive of its own too."""
        self._volume, self._depends_on = volume, depends_on
        self._local = Path.home() / ".cache/pagefleet/compiled"  # The same in every boot: the caches hold their paths.
        self._archive: Path | None = None
        self._archived: set[Path] = set()

    @property
    def environment(self) -> dict[str, str]:
        return {"VLLM_CACHE_ROOT": str(self._local / "vllm"), "TRITON_CACHE_DIR": str(self._local / "triton")}

    async def restore(self) -> None:
        if not await _attempt("restored", self._restore):
            shutil.rmtree(self._local, ignore_errors=True)  # Half a cache could fail the boot.

    async def save(self) -> None:
        for pause in _PAUSES_BEFORE_SAVING:
            await asyncio.sleep(pause)
            await _attempt("saved", self._save)

    async def discard(self) -> None:
        """After a boot that failed, so that a bad archive cannot fail every boot."""
        if self._archived and (archive := self._archive):
            shutil.rmtree(self._local, ignore_errors=True)
            await _attempt("discarded", archive.unlink)

    def _restore(self) -> None:
        key = hashlib.sha256(repr([self._depends_on, _gpu_kind()]).encode()).hexdigest()[:16]
        self._archive = self._volume / f"compiled-{key}.tar"
        self._local.mkdir(parents=True, exist_ok=True)
        if self._archive.exists():
            _run("tar", "--extract", "--no-same-owner", f"--file={self._archive}", f"--directory={self._local}")
            self._archive.touch()
            self._archived = self._files()
            logger.info("Restored %d compiled files from %s", len(self._archived), self._archive)

    def _save(self) -> None:
        if self._archive is None or (files := self._files()) <= self._archived:
            return
        self._volume.mkdir(exist_ok=True)  # Not its parent: without a mounted volume, that would hide the fault.
        draft = self._archive.with_suffix(f".{uuid.uuid4().hex}.draft")  # Several workers may save at once.
        try:
            _run("tar", "--create", f"--file={draft}", f"--directory={self._local}", ".")
            draft.replace(self._archive)
        finally:
            draft.unlink(missing_ok=True)
        self._archived = files
        logger.info("Saved %d compiled files to %s", len(files), self._archive)
        for archive in self._volume.glob("compiled-*"):
            if time.time() - archive.stat().st_mtime > _UNUSED_SECONDS:
                archive.unlink(missing_ok=True)

    def _files(self) -> set[Path]:
        return {path for path in self._local.rglob("*") if path.is_file()}


async def _attempt(done: str, step: Callable[[], None]) -> bool:
    try:
        await asyncio.wait_for(asyncio.to_thread(step), _STEP_SECONDS + 15)
    except (OSError, subprocess.SubprocessError) as error:
        cause = getattr(error, "stderr", None) or repr(error)
        logger.warning("The compile caches could not be %s: %s", done, cause)
        return False
    return True


def _gpu_kind() -> str:
    query = ("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    return _run(*query) if shutil.which(query[0]) else "none"


def _run(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=_STEP_SECONDS).stdout
