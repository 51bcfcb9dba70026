import asyncio
import logging
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from devstack.harness.commands import eventually
from devstack.samples.files import CHECKOUT
from pagefleet.errors import PageError, UsageError
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.pool.sizing import pool_size
from tests.support.pool_calls import crash, note_pid_and_hang, pid_after

pytestmark = pytest.mark.anyio
GIGABYTE = 2**30


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def has_left_files(tmp_path):
    return Path((tmp_path / "scratch").read_text()).exists()


async def test_many_calls_share_a_bounded_set_of_processes_that_end_with_the_pool():
    async with ProcessPool(2) as pool:
        pids = set(await asyncio.gather(*(pool.run(pid_after, 0.01, seconds=60) for _ in range(64))))
    assert len(pids) == 2
    assert all(map(is_gone, pids))


async def test_a_call_that_crashes_or_hangs_fails_alone():
    async with ProcessPool(3) as pool:
        calls = pool.run(crash, seconds=60), pool.run(pid_after, 100, seconds=1), pool.run(pid_after, 2, seconds=60)
        crashed, hung, healthy = await asyncio.gather(*calls, return_exceptions=True)
        assert (type(crashed), crashed.code, hung.code) == (PageError, "page_crashed", "page_timeout")
        assert await pool.run(pid_after, 0, seconds=60) == healthy


async def test_an_idle_process_exits():
    async with ProcessPool(1, idle_seconds=0.1) as pool:
        pid = await pool.run(pid_after, 0, seconds=60)
        await asyncio.to_thread(eventually, lambda: is_gone(pid), 30)
        assert await pool.run(pid_after, 0, seconds=60) != pid


def test_a_busy_process_does_not_outlive_a_parent_that_is_killed(tmp_path):
    program = (
        "import asyncio, pathlib, sys; from pagefleet.ocr.pool import ProcessPool; "
        "from tests.support.pool_calls import note_pid_and_hang as hang; "
        "asyncio.run(ProcessPool(1).run(hang, pathlib.Path(sys.argv[1]), seconds=100))"
    )
    note = tmp_path / "pid"
    with subprocess.Popen(
        [sys.executable, "-c", program, note], env=os.environ | {"PYTHONPATH": str(CHECKOUT)}
    ) as parent:
        child = int(eventually(lambda: note.exists() and note.read_text()))
        parent.kill()
    assert eventually(lambda: is_gone(child), 30)
    assert not has_left_files(tmp_path)


async def test_a_cancelled_call_ends_its_process_and_frees_its_slot(tmp_path):
    note = tmp_path / "pid"
    async with ProcessPool(1) as pool:
        call = asyncio.create_task(pool.run(note_pid_and_hang, note, seconds=100))
        child = int(await asyncio.to_thread(eventually, lambda: note.exists() and note.read_text()))
        call.cancel()
        assert await asyncio.wait_for(pool.run(pid_after, 0, seconds=60), 60) != child
    assert (is_gone(child), has_left_files(tmp_path)) == (True, False)


@pytest.fixture
def container(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(96)), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 512 * GIGABYTE}))

    def limit(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        return tmp_path

    return limit


@pytest.mark.parametrize(
    ("files", "size", "reason"),
    [
        ({"cpu.max": "200000 100000", "memory.max": "max", "memory.current": 5}, 2, "the cores"),
        ({"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3, "the cores"),
        ({"cpu.max": "50000 100000"}, 1, "the cores"),
        ({"memory.max": 10 * GIGABYTE, "memory.current": 2 * GIGABYTE}, 4, "half of the free memory"),
        (
            {
                "memory.max": 10 * GIGABYTE,
                "memory.current": 10 * GIGABYTE,
                "memory.stat": f"inactive_file {6 * GIGABYTE}",
            },
            3,
            "half of the free memory",
        ),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64, "the pages read at once"),
    ],
)
def test_the_containers_limits_bound_the_pool_and_the_log_says_which(container, caplog, files, size, reason):
    caplog.set_level(logging.INFO)
    assert pool_size(64, 1024, container(files)) == size
    assert f"Pool of {size} processes, limited by {reason}" in caplog.text


def test_the_environment_overrides_the_limits(container, monkeypatch):
    cgroup = container({"cpu.max": "200000 100000"})
    monkeypatch.setenv("PAGEFLEET_INSTANCE_CEILING", "7")
    assert pool_size(64, 1024, cgroup) == 7
    monkeypatch.setenv("PAGEFLEET_INSTANCE_CEILING", "many")
    with pytest.raises(UsageError, match="whole number"):
        pool_size(64, 1024, cgroup)
