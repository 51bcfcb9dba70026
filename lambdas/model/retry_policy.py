"""What becomes of a page when an attempt ends, as when its worker crashed: it is done, retried, or given up."""

from dataclasses import dataclass
from typing import assert_never

from lambdas.model.page import Page, Retries
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult
from pagefleet.schemas.worker import WorkerErrorCode

MOST_FAILURES = 3
# For a page whose workers keep crashing before they have even begun to read it.
_MOST_LOST_ATTEMPTS = 30
# No page causes these, so the page is retried, and each page counts towards the circuit breaker.
_WORKERS_FAULTS = ("server_error", "engine_error", "engine_not_installed")
# A page may cause these. Each document counts once, so that a bad one cannot pause the model for everyone.
_ANYONES_FAULTS = ("empty_reply", "no_markup", "loop", "page_timeout", "page_crashed")


@dataclass(frozen=True)
class Read:
    """There is a result at `key`, which may itself say that the page failed."""

    key: str
    result: PageResult

    @property
    def failure_code(self) -> str | None:
        return self.result.reasons[0].code if self.result.status == "failed" else None


@dataclass(frozen=True)
class Crashed:
    """The attempt ended with no valid result."""

    cause: str
    began_in_isolation: bool
    wrote_invalid_result: bool = False


@dataclass(frozen=True)
class Vanished:
    """RunPod no longer has the job. It may have gone with a worker that it crashed, or been purged in a pause."""

    has_expired: bool


@dataclass(frozen=True)
class FleetFault:
    """RunPod or a worker could not take the page, which uses up none of its attempts."""

    cause: str
    trips_breaker: bool = False


@dataclass(frozen=True)
class Unreadable:
    """There is no page file to read."""

    reason: Reason


Outcome = Read | Crashed | Vanished | FleetFault | Unreadable


@dataclass(frozen=True)
class Conditions:
    now: float
    max_wait: int
    breaker_is_open: bool = False
    """So many pages have failed in a row that the model is about to be paused."""


@dataclass(frozen=True)
class Accept:
    reading: Read


@dataclass(frozen=True)
class Retry:
    retries: Retries


@dataclass(frozen=True)
class GiveUp:
    reason: Reason


def decide(page: Page, outcome: Outcome, conditions: Conditions) -> Accept | Retry | GiveUp | None:
    """None for the failure of an earlier attempt, which has already been acted on."""
    may_wait = is_within_max_wait(page, conditions)
    match outcome:
        case Read():
            return _after_reading(page, outcome, conditions)
        case Crashed():
            return _after_crash(page, outcome)
        case Vanished(has_expired=False) if may_wait:
            return Retry(page.retried(vanished=1))
        case Vanished():
            return decide(page, FleetFault("RunPod dropped its job, as it does when no GPU is available."), conditions)
        case FleetFault() if may_wait:
            return Retry(page.retried())
        case FleetFault(cause):
            message = f"No worker read this page within max_wait ({conditions.max_wait} s). {cause} Redo it."
            return GiveUp(Reason(code="fleet_unavailable", message=message))
        case Unreadable(reason):
            return GiveUp(reason)
        case _:
            assert_never(outcome)


def _after_reading(page: Page, read: Read, conditions: Conditions) -> Accept | Retry | None:
    if not _may_be_the_fleets_fault(page, read):
        return Accept(read)
    if not _is_latest(page, read):
        return None
    is_workers_fault = read.failure_code in _WORKERS_FAULTS
    if is_workers_fault and conditions.breaker_is_open and is_within_max_wait(page, conditions):
        return Retry(page.retried())
    if (is_workers_fault or conditions.breaker_is_open) and page.failures + 1 < MOST_FAILURES:
        return Retry(page.retried(failures=1))
    return Accept(read)


def _after_crash(page: Page, crash: Crashed) -> Retry | GiveUp:
    """Any of the worker's pages may be the cause, so each is next read in isolation.

    Only the first crash, and those after the worker began to read it in isolation, count against the page.
    """
    is_own_fault = crash.wrote_invalid_result or crash.began_in_isolation
    retries = page.retried(failures=int(is_own_fault or not page.needs_isolation), lost_attempts=1)
    # A crash that another page may have caused is never the last attempt.
    has_attempts_left = retries.failures < MOST_FAILURES or not is_own_fault
    if has_attempts_left and retries.lost_attempts < _MOST_LOST_ATTEMPTS:
        return Retry(retries)
    last = ", the last with no other page beside it" if crash.began_in_isolation else ""
    message = f"Workers failed on this page {retries.lost_attempts} times{last}: {crash.cause}. See the workers' logs."
    return GiveUp(Reason(code="worker_failed", message=message))


def blame(page: Page, outcome: Outcome) -> tuple[str, str] | None:
    """The page or document that the circuit breaker counts this failure for, and the failure's code."""
    match outcome:
        case Read(failure_code=str(code)) if _may_be_the_fleets_fault(page, outcome) and _is_latest(page, outcome):
            return page.name if code in _WORKERS_FAULTS else page.job_id, code
        case Crashed(wrote_invalid_result=True):
            return page.name, "worker_failed"
        case Crashed() if page.needs_isolation:
            return page.job_id, "worker_failed"
        case FleetFault(trips_breaker=True):
            return page.name, WorkerErrorCode.FLEET_TROUBLE
    return None


def is_within_max_wait(page: Page, conditions: Conditions) -> bool:
    return conditions.now - page.first_submitted_at < conditions.max_wait


def _may_be_the_fleets_fault(page: Page, read: Read) -> bool:
    return page.state != "done" and read.failure_code in (*_WORKERS_FAULTS, *_ANYONES_FAULTS)


def _is_latest(page: Page, read: Read) -> bool:
    return page.state == "submitted" and read.key == page.latest_reading_key
