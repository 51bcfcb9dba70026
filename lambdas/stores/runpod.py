"""Each model's RunPod endpoint: its jobs, its workers and its worker limit."""

from typing import Any

from aws_lambda_powertools.utilities.parameters import GetParameterError, SecretsProvider
from pydantic import BaseModel

from pagefleet.cloud.runpod import Connection, ListedWorker, Management, NoAnswerYetError, RunpodError
from pagefleet.schemas.worker import Deadlines, PageTask, PageTasks

# A queued job is cancelled at once. For a running one the answer takes 21 s, and nobody waits for that.
_CANCEL_SECONDS = 2


class RunpodJob(BaseModel):
    id: str
    status: str
    error: Any = None

    @property
    def running(self) -> bool:
        return self.alive and self.status != "IN_QUEUE"

    @property
    def alive(self) -> bool:
        return self.status not in ("COMPLETED", "FAILED", "CANCELLED", "TIMED_OUT")


def read_key(secrets: SecretsProvider, name: str) -> str:
    try:
        return str(secrets.get(name, max_age=300)).strip()
    except GetParameterError:
        raise RunpodError(f"The secret {name} cannot be read. Put the RunPod key in it.") from None


class Runpod:
    def __init__(self, jobs: Connection, management: Management, endpoints: dict[str, str]) -> None:
        self._jobs, self._management = jobs, management
        self._endpoints = endpoints

    def submit(self, tasks: list[PageTask], deadlines: Deadlines) -> str:
        policy = {"executionTimeout": deadlines.execution * 1000, "ttl": deadlines.ttl * 1000}
        body = {"input": (PageTasks(pages=tasks) if len(tasks) > 1 else tasks[0]).model_dump(), "policy": policy}
        return self._jobs.ask(RunpodJob, "POST", f"{self._endpoints[tasks[0].settings.model]}/run", body).id

    def status(self, model: str, runpod_job: str) -> RunpodJob | None:
        """None if RunPod has lost the job or let it expire."""
        try:
            return self._jobs.ask(RunpodJob, "GET", f"{self._endpoints[model]}/status/{runpod_job}")
        except RunpodError as error:
            if error.status == 404:
                return None
            raise

    def cancel(self, model: str, runpod_job: str) -> bool:
        """Returns whether RunPod has confirmed that the job is over."""
        try:
            self._jobs.send("POST", f"{self._endpoints[model]}/cancel/{runpod_job}", seconds=_CANCEL_SECONDS)
        except NoAnswerYetError:
            return False
        except RunpodError as error:
            if error.status != 404:
                raise
        return True

    def drop_waiting_jobs(self, model: str) -> None:
        """The jobs that a worker already holds continue."""
        self._jobs.send("POST", f"{self._endpoints[model]}/purge-queue")

    def workers(self, model: str) -> list[ListedWorker]:
        return self._management.workers(self._endpoints[model])

    def set_worker_limit(self, model: str, workers: int) -> None:
        self._management.change_endpoint(self._endpoints[model], {"workers": {"max": workers}})
