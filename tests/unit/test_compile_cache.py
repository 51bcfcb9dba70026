import os
import shutil
from pathlib import Path

import pytest

from handler.compile_cache import CompileCache

pytestmark = pytest.mark.anyio


@pytest.fixture
def boot(tmp_path, monkeypatch):
    """Restores the caches in a fresh container, and gives the files that it finds."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("handler.compile_cache._PAUSES_BEFORE_SAVING", (0,))

    async def boot(gpu="RTX 4090", image="one", volume=tmp_path / "volume"):
        shutil.rmtree(tmp_path / "home", ignore_errors=True)
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {gpu}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        await (cache := CompileCache(volume, [image])).restore()
        return cache, sorted(path.read_text() for path in (tmp_path / "home").rglob("*") if path.is_file())

    return boot


def compile_and_save(cache):
    for name, folder in cache.environment.items():
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, "kernel").write_text(name)
    return cache.save()


async def test_the_next_boot_of_the_same_image_on_the_same_gpu_finds_both_caches(boot, tmp_path):
    await compile_and_save((await boot())[0])
    (archive,) = (tmp_path / "volume").iterdir()
    cache, files = await boot()
    written = archive.stat().st_ino
    await cache.save()
    assert (files, archive.stat().st_ino) == (["TRITON_CACHE_DIR", "VLLM_CACHE_ROOT"], written)
    assert (await boot(gpu="A40"))[1] == (await boot(image="two"))[1] == []


async def test_a_damaged_archive_leaves_nothing_behind_and_is_replaced(boot, tmp_path, caplog):
    await compile_and_save((await boot())[0])
    (archive,) = (tmp_path / "volume").iterdir()
    content = archive.read_bytes()
    archive.write_bytes(content[: max(map(content.index, (b"TRITON_CACHE_DIR", b"VLLM_CACHE_ROOT"))) + 3])
    cache, files = await boot()
    assert (files, "could not be restored" in caplog.text) == ([], True)
    await compile_and_save(cache)
    assert len((await boot())[1]) == 2


async def test_a_volume_that_is_not_mounted_is_only_a_warning(boot, tmp_path, caplog):
    await compile_and_save((await boot(volume=tmp_path / "absent/pagefleet"))[0])
    assert "could not be saved" in caplog.text


async def test_an_archive_goes_after_a_failed_boot_or_a_month_unused(boot, tmp_path):
    await compile_and_save((await boot(image="old"))[0])
    (old,) = (tmp_path / "volume").iterdir()
    os.utime(old, (0, 0))
    await compile_and_save((await boot())[0])
    assert not old.exists()
    await (await boot())[0].discard()
    assert list((tmp_path / "volume").iterdir()) == []
