"""Running a job's long step under its lease, and noticing a job that crashes the function again and again."""

from collections.abc import Callable

from lambdas.model.job import Job, Step, next_step
from lambdas.services import Services
from lambdas.stores.leases import Lease
from pagefleet.cloud.names import TIMEOUT_SECONDS

# A file that crashes a function raises nothing. Only a count of attempts that never ended can show it.
_MOST_CRASHES = 4
# A step may need most of the function's time, so a later repeat is left to a new invocation.
_REPEAT_SECONDS = 30
# Erasing shares assemble's lease, so that no result is written after it.
_STEPS_UNDER = {Step.SPLIT: (Step.SPLIT,), Step.ASSEMBLE: (Step.ASSEMBLE, Step.ERASE)}


def run_under_lease(services: Services, step: Step, job_id: str, work: Callable[[Job, bool], None]) -> Lease | None:
    """`work` gets the job, if it still needs the step, and whether it is a poison message.

    Returns None if another function holds the lease. Should that one crash, its own message comes again.
    """

    def attempt() -> None:
        job = services.jobs.get(job_id)
        if job is None or next_step(job) not in _STEPS_UNDER[step]:
            return
        crashes = job.split_attempts if step is Step.SPLIT else job.assemble_attempts
        services.jobs.count_attempt(job_id, step, crashes + 1)
        try:
            work(job, crashes >= _MOST_CRASHES)
        except MemoryError:
            raise  # As good as a crash, so it stays counted.
        except Exception as error:
            error.add_note(f"Job {job_id}")
            services.jobs.count_attempt(job_id, step, crashes)
            raise
        services.jobs.count_attempt(job_id, step, 0)

    repeat_until = services.invocation.deadline(_REPEAT_SECONDS)
    return services.leases.run(f"{step}#{job_id}", TIMEOUT_SECONDS[step], attempt, repeat_until=repeat_until)
