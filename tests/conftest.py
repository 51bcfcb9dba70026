"""Keeps the tests off the network and away from the developer's accounts, and schedules them."""

import gc
import os
import ssl
import sys

import pytest

from devstack.loopback import refuse_other_addresses
from tests.support.quick import QuickRun

for name in [name for name in os.environ if name.startswith(("AWS_", "PAGEFLEET_", "RUNPOD_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "NO_PROXY": "127.0.0.1",
    # The test workers already fill the cores, and these libraries' idle threads spin.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
    # No test uses TLS, and each new HTTP client would spend 0.1 s on loading CA certificates.
    "SSL_CERT_FILE": "",
    "SSL_CERT_DIR": os.devnull,
}
ssl.SSLContext.load_verify_locations = lambda *_, **__: None  # For the clients that ignore those two variables.
sys.addaudithook(refuse_other_addresses)
gc.set_threshold(50_000)  # Imports and simulations allocate so much that the default, 700, slows them down.

# These run first, so that no worker is left with a long file at the end.
SLOWEST_FOLDERS = ["stack", "faults", "tests", "fleet", "served"]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run a sample of each file. See tests/support/quick.py.")


def pytest_configure(config):
    if config.getoption("--quick"):
        config.pluginmanager.register(QuickRun())


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all that was imported.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a timeout or for another process."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=_position)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(name=_group(item)))


def _position(item):
    folder = item.path.parent.name
    return SLOWEST_FOLDERS.index(folder) if folder in SLOWEST_FOLDERS else len(SLOWEST_FOLDERS)


def _group(item):
    """The tests of a group run on one xdist worker, where they share their fixtures."""
    if item.path.parent.name != "stack":
        return f"{item.path.parent.name}-{item.path.stem}"
    # A stack's cold starts are costly, so there are only two stacks, and each boots the worker of one model.
    return "stack-surya" if {"server", "endpoint"} & set(item.fixturenames) else "stack-paddle"
