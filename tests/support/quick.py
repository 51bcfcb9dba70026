"""The rule of `make test-quick`: each file runs from its top until it has used its share of time.

A file of fast tests runs whole, and a file of slow ones runs its first, so adding tests to a file does not make the
run longer. Left out are the tests marked `slow` or `on_moto`, and the files that start real programs or moto.
"""

from collections import Counter
from inspect import isfunction

import pytest

SECONDS_PER_FILE = 0.5
_SLOW_HARNESSES = ("devstack.harness.", "devstack.simulation.world.open_world")


class QuickRun:
    def __init__(self):
        self._spent = Counter()

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if not _is_slow(item)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if self._spent[item.path] > SECONDS_PER_FILE:
            pytest.skip("this file has used its share of time")

    def pytest_runtest_makereport(self, item, call):
        if call.when == "call":  # Shared fixtures cost the same however many tests then run.
            self._spent[item.path] += call.duration


def _is_slow(item):
    functions = (value for value in vars(item.module).values() if isfunction(value))
    uses_harness = any(f"{one.__module__}.{one.__name__}".startswith(_SLOW_HARNESSES) for one in functions)
    return uses_harness or item.get_closest_marker("slow") or item.get_closest_marker("on_moto")
