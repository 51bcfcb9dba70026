"""Keeps the tests off the network and away from the developer's accounts, and schedules them."""

import gc
import os
import sys

import pytest

from devstack.loopback import refuse_other_addresses

for name in [name for name in os.environ if name.startswith(("AWS_", "PAGEFLEET_", "RUNPOD_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "NO_PROXY": "127.0.0.1",
}
sys.addaudithook(refuse_other_addresses)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all that was imported.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share their fixtures, and so their process. All of tests/stack share one running stack."""
    for item in items:
        is_of_the_stack = item.path.parent.name == "stack"
        item.add_marker(pytest.mark.xdist_group("stack" if is_of_the_stack else item.path.stem))
