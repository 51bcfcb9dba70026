"""Running a job's long step under its lease, and noticing a job that crashes the function again and again."""

from collections.abc import Callable
from dataclasses import dataclass

from lambdas.model.job import Job, Step, next_step
from lambdas.services import Services
from pagefleet.cloud.names import TIMEOUT_SECONDS

# A file that crashes a function raises nothing. Only a count of attempts that never ended can show it.
_MOST_CRASHES = 4
# A step may need most of the function's time, so a later repeat is left to a new invocation.
_REPEAT_SECONDS = 30
# Erasing shares assemble's lease, so that no result is written after it.
_STEPS_UNDER = {Step.SPLIT: (Step.SPLIT,), Step.ASSEMBLE: (Step.ASSEMBLE, Step.ERASE)}


@dataclass
class StepRun:
    job: Job | None = None
    """As the step has left it."""
    was_flagged: bool = False


def run_under_lease(
    services: Services, step: Step, job_id: str, work: Callable[[Job, bool], Job | None]
) -> StepRun | None:
    """`work` gets the job, if it still needs the step, and whether it is a poison message.

    It may return the job as its last write left it. If that write has reset the count of attempts, no other is needed.
    Returns None if another function holds the lease. Should that one crash, its own message comes again.
    """
    run = StepRun()

    def attempt() -> None:
        run.job = job = services.jobs.begin_attempt(job_id, step)
        if job is None:
            return
        crashes, written = job.attempts_at(step), None
        try:
            if next_step(job) in _STEPS_UNDER[step]:
                written = work(job, crashes >= _MOST_CRASHES)
        except MemoryError:
            raise  # As good as a crash, so it stays counted.
        except Exception as error:
            error.add_note(f"Job {job_id}")
            services.jobs.count_attempt(job_id, step, crashes)
            raise
        run.job = written if written and not written.attempts_at(step) else services.jobs.count_attempt(job_id, step, 0)

    repeat_until = services.invocation.deadline(_REPEAT_SECONDS)
    lease = services.leases.run(f"{step}#{job_id}", TIMEOUT_SECONDS[step], attempt, repeat_until=repeat_until)
    if lease and lease.was_flagged:
        return StepRun(services.jobs.get(job_id), was_flagged=True)
    return run if lease else None
