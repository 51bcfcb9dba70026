"""A quick set of the seeded runs, and proof that they can fail."""

import pytest

from lambdas.model.job import Step, next_step
from lambdas.model.objects import S3Object
from lambdas.stores.jobs import Jobs
from lambdas.stores.table import Table
from tests.faults import scenario, sequences


@pytest.mark.parametrize("seed", range(8))
def test_the_promise_holds(seed):
    assert scenario.run(seed)["pages"]


@pytest.mark.parametrize("seed", range(3))
def test_with_every_message_twice_each_page_is_read_once(seed):
    assert scenario.run(seed, scenario.HARMLESS)["duplicate"] > 50


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_commands_loses_a_page_or_a_correction(seed):
    assert sequences.run(seed)["revisions"] > 5


@pytest.mark.parametrize(
    ("target", "replacement", "violation"),
    [
        ("lambdas.pipeline.reprocess.rerun.load_same_file", lambda *_: None, "page . is lost"),
        ("pagefleet.results.choosing._compare", lambda earlier, new, _: ((new, earlier), ""), "got worse"),
        ("lambdas.stores.reviews.Reviews.of_file", lambda *_: [], "the correction of page . is lost"),
    ],
    ids=["the merge", "the better reading", "the stored reviews"],
)
def test_the_sequences_notice_what_is_taken_out(monkeypatch, target, replacement, violation):
    monkeypatch.setattr(target, replacement)
    with pytest.raises(AssertionError, match=violation):
        any(sequences.run(seed) is None for seed in range(4))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_it_holds_for_a_crowd_of_files_with_one_and_several_pages_in_a_runpod_job(seed):
    assert scenario.run(seed, scenario.CROWDED, crowd=12)["pages"] > 120


def unconditional(new_state, change=Table.change):
    """Every write that gives a page this state has its condition taken as true."""

    def weakened(table, key, expression, condition, **values):
        if expression.startswith(f"SET #state = :{new_state}"):
            condition = f"attribute_exists(pk) OR {condition}"
        return change(table, key, expression, condition, **values)

    return Table, "change", weakened


def unless_reading_pages(jobs, now, due=Jobs.due_for_a_check):
    return (job_id for job_id in due(jobs, now) if next_step(jobs.get(job_id)) is not Step.READ_PAGES)


@pytest.mark.parametrize(
    ("removal", "rates", "violation"),
    [
        pytest.param(
            unconditional("done"), scenario.HARMLESS, "the counts differ|a page was given up", id="counted once"
        ),
        pytest.param(unconditional("submitted"), scenario.HARMLESS, "a page was read twice", id="claimed once"),
        pytest.param(
            (Jobs, "due_for_a_check", unless_reading_pages),
            None,
            "never came to rest",
            id="lost messages",
        ),
        pytest.param(
            (S3Object, "is_same_version", lambda *_: True), None, "an older upload replaced", id="the newest upload"
        ),
    ],
)
def test_the_runs_notice_a_guard_that_is_taken_out(monkeypatch, removal, rates, violation):
    monkeypatch.setattr(*removal)
    with pytest.raises(AssertionError, match=violation):
        any(scenario.run(seed, rates) is None for seed in range(8))
