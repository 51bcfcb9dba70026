"""What becomes of a page after each outcome of an attempt."""

import pytest

from lambdas.model.page import Page, Retries
from lambdas.model.retry_policy import (
    Accept,
    Conditions,
    Crashed,
    FleetFault,
    GiveUp,
    Read,
    Retry,
    Vanished,
    blame,
    decide,
)
from pagefleet import PageResult, Reason
from pagefleet.schemas.results import failed_page
from pagefleet.schemas.worker import WorkerError, WorkerErrorCode

USUAL, BREAKER_OPEN, LATE = Conditions(10, 100), Conditions(10, 100, breaker_is_open=True), Conditions(100, 100)
BESIDE_OTHERS, IN_ISOLATION = Crashed("gone", began_in_isolation=False), Crashed("gone", began_in_isolation=True)


def page(**fields):
    return Page(**{"job_id": "job", "number": 1, "model": "ocr", "state": "submitted", "submission": 2} | fields)


def failure(code, submission=2):
    return Read(f"readings/job/1/{submission}.json", failed_page(1, "ocr", Reason(code=code, message="")))


@pytest.mark.parametrize(
    ("before", "outcome", "conditions", "after"),
    [
        ({}, failure("server_error"), USUAL, {"failures": 1}),
        ({"failures": 2}, failure("server_error"), BREAKER_OPEN, {"failures": 2}),
        ({}, failure("loop"), BREAKER_OPEN, {"failures": 1}),
        ({}, BESIDE_OTHERS, USUAL, {"failures": 1, "lost_attempts": 1}),
        ({"failures": 2}, BESIDE_OTHERS, USUAL, {"failures": 3, "lost_attempts": 1}),
        ({"failures": 1, "lost_attempts": 5}, BESIDE_OTHERS, USUAL, {"failures": 1, "lost_attempts": 6}),
        ({"failures": 1, "lost_attempts": 1}, IN_ISOLATION, USUAL, {"failures": 2, "lost_attempts": 2}),
        ({}, Vanished(has_expired=False), USUAL, {"vanished": 1}),
        ({}, Vanished(has_expired=True), USUAL, {}),
        ({"failures": 2}, FleetFault("429."), USUAL, {"failures": 2}),
    ],
)
def test_a_page_is_retried_and_charged_only_for_what_it_may_have_caused(before, outcome, conditions, after):
    assert decide(page(**before), outcome, conditions) == Retry(Retries(**after))


@pytest.mark.parametrize(
    ("before", "outcome", "conditions", "code"),
    [
        ({"failures": 2, "lost_attempts": 2}, IN_ISOLATION, USUAL, "worker_failed"),
        ({"failures": 2}, Crashed("invalid", False, wrote_invalid_result=True), USUAL, "worker_failed"),
        ({"failures": 1, "lost_attempts": 29}, BESIDE_OTHERS, USUAL, "worker_failed"),
        ({}, FleetFault("429."), LATE, "fleet_unavailable"),
        ({}, Vanished(has_expired=False), LATE, "fleet_unavailable"),
    ],
)
def test_every_retry_has_a_limit(before, outcome, conditions, code):
    decision = decide(page(**before), outcome, conditions)
    assert isinstance(decision, GiveUp)
    assert decision.reason.code == code


@pytest.mark.parametrize(
    ("before", "read", "conditions"),
    [
        ({"state": "queued"}, Read("readings/job/1/1.json", PageResult(page=1, status="blank", model="ocr")), USUAL),
        ({}, failure("corrupt_file"), BREAKER_OPEN),
        ({}, failure("loop"), USUAL),
        ({"failures": 2}, failure("server_error"), USUAL),
    ],
)
def test_a_result_is_accepted_unless_another_attempt_may_do_better(before, read, conditions):
    assert decide(page(**before), read, conditions) == Accept(read)


def test_an_earlier_attempts_failure_is_neither_acted_on_nor_counted_again():
    stale = failure("server_error", submission=1)
    assert (decide(page(), stale, USUAL), blame(page(), stale)) == (None, None)


def test_the_circuit_breaker_counts_a_document_once_for_what_a_page_may_cause():
    assert blame(page(), failure("server_error")) == ("job/1", "server_error")
    assert blame(page(), failure("loop")) == ("job", "loop")
    assert blame(page(), BESIDE_OTHERS) is None
    assert blame(page(lost_attempts=1), IN_ISOLATION) == ("job", "worker_failed")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        *((str(WorkerError(code, "why: because")), code) for code in WorkerErrorCode),
        ("fleet_trouble: this worker runs another engine, surya and not chandra", WorkerErrorCode.WRONG_ENGINE),
        ("fleet_trouble: the page's turn did not come", WorkerErrorCode.LOCK_TIMEOUT),
        ("job timed out after 1 retries", None),
        ('{"error_type": "fleet_trouble: "}', None),
    ],
)
def test_a_workers_error_has_its_code_in_this_release_and_the_first(text, code):
    error = WorkerError.parse(text)
    assert (error and error.code) == code
