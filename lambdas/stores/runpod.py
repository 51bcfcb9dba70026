"""RunPod's job API. It is two plain calls, so the Lambdas do without its SDK."""

from functools import cached_property
from typing import Any

import httpx
from aws_lambda_powertools.utilities import parameters
from pydantic import BaseModel

from pagefleet.tasks import Deadlines, PageTask

_ADVICE = {
    401: "Check the RunPod key in Secrets Manager.",
    403: "Check that the RunPod key may use this endpoint.",
    404: "Check that the endpoint exists.",
    409: "The endpoint is paused: raise its maximum of workers.",
}


class RunpodError(Exception):
    """RunPod cannot be used just now. The message is safe to show: it holds no key and no URL."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RunpodJob(BaseModel):
    id: str
    status: str
    error: Any = None

    @property
    def alive(self) -> bool:
        return self.status not in ("COMPLETED", "FAILED", "CANCELLED", "TIMED_OUT")


class Runpod:
    def __init__(self, url: str, secret_name: str, endpoints: dict[str, str]) -> None:
        self._url = url
        self._secret_name = secret_name
        self._endpoints = endpoints

    def submit(self, task: PageTask, deadlines: Deadlines) -> str:
        """Never tried again here: RunPod has no idempotency, so a second request is a second job."""
        policy = {"executionTimeout": deadlines.execution * 1000, "ttl": deadlines.ttl * 1000}
        return self._call("POST", task.settings.model, "run", {"input": task.model_dump(), "policy": policy}).id

    def status(self, model: str, runpod_job: str) -> RunpodJob | None:
        """None if RunPod has lost the job or let it expire."""
        try:
            return self._call("GET", model, f"status/{runpod_job}")
        except RunpodError as error:
            if error.status == 404:
                return None
            raise

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(timeout=httpx.Timeout(10, connect=3))

    def _call(self, method: str, model: str, path: str, body: object = None) -> RunpodJob:
        try:
            key = str(parameters.get_secret(self._secret_name, max_age=300)).strip()
        except parameters.GetParameterError:
            raise RunpodError(f"The secret {self._secret_name} cannot be read. Put the RunPod key in it.") from None
        try:
            url = f"{self._url}/{self._endpoints[model]}/{path}"
            response = self._http.request(method, url, json=body, headers={"authorization": f"Bearer {key}"})
            return RunpodJob.model_validate_json(response.raise_for_status().content)
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            raise RunpodError(f"RunPod answered HTTP {status}. {_ADVICE.get(status, '')}".strip(), status) from None
        except (httpx.HTTPError, ValueError) as error:
            raise RunpodError(f"RunPod gave no usable answer ({type(error).__name__}).") from None
