"""The rule of `make test-quick`: each file runs from its top until its share of time is spent.

A file of fast tests runs whole, and a file of slow ones runs its first few. So every file is sampled, and adding
tests to one does not make the run longer.
"""

from collections import Counter

import pytest


class TimePerFile:
    def __init__(self, seconds):
        self._seconds, self._spent = seconds, Counter()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if self._spent[item.location[0]] > self._seconds:
            pytest.skip("this file has used its share of time")

    def pytest_runtest_logreport(self, report):
        if report.when == "call":  # Shared fixtures are paid for once, however many tests then run.
            self._spent[report.location[0]] += report.duration
