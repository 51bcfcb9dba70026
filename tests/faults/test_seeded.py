"""A quick set of the seeded runs, and proof that they can fail."""

import pytest

from lambdas.pipeline.assemble import publish as publishing
from lambdas.pipeline.sweep.jobs import JobChecks
from lambdas.stores.table import Table
from tests.faults import scenario


@pytest.mark.parametrize("seed", range(8))
def test_the_promise_holds(seed):
    assert scenario.run(seed)["pages"]


@pytest.mark.parametrize("seed", range(3))
def test_with_every_message_twice_each_page_is_read_once(seed):
    assert scenario.run(seed, scenario.HARMLESS)["duplicate"] > 50


def without_condition(part):
    change = Table.change

    def unguarded(self, key, expression, condition=None, **values):
        weakened = f"attribute_exists(pk) OR {condition}" if condition == part else condition
        return change(self, key, expression, weakened, **values)

    return Table, "change", unguarded


@pytest.mark.parametrize(
    ("removal", "rates"),
    [
        pytest.param(without_condition("#state IN (:queued, :submitted)"), scenario.HARMLESS, id="counted once"),
        pytest.param(without_condition("#state = :queued"), scenario.HARMLESS, id="claimed once"),
        pytest.param((JobChecks, "_check_waiting_pages", lambda *_: {}), None, id="lost messages"),
        pytest.param((publishing, "_has_newer_upload", lambda *_: False), None, id="the newest upload"),
    ],
)
def test_the_runs_notice_a_guard_that_is_taken_out(monkeypatch, removal, rates):
    monkeypatch.setattr(*removal)
    with pytest.raises(AssertionError):
        any(scenario.run(seed, rates) is None for seed in range(8))
