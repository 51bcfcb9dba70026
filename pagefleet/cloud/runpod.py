"""RunPod over plain HTTP, and its management API (REST v2). The Lambdas and the deploy do without its SDK."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

import httpx
import stamina
from pydantic import BaseModel, Field, ValidationError

from pagefleet.http import sync_client
from pagefleet.schemas.base import OpenModel

JOBS_URL = "https://api.runpod.ai/v2"
MANAGEMENT_URL = "https://api.runpod.io/v2"

T = TypeVar("T", bound=BaseModel)

_ANSWER_SECONDS = 10
_LONGEST_RETRY_AFTER = 86_400
_LONGEST_PATIENT_WAIT = 90
_ADVICE = {
    401: "Check the RunPod key.",
    403: "Check that the RunPod key has the right to do this.",
    404: "Check that the endpoint exists; a deploy with any change to the model makes it again.",
    409: "The endpoint is paused, or was a moment ago.",
    429: "Its rate limit was reached.",
}


class RunpodError(Exception):
    """The message is safe to show to any caller. `detail` is RunPod's own text, and only for the account's owner."""

    def __init__(
        self, message: str, status: int | None = None, retry_after: float | None = None, detail: str = ""
    ) -> None:
        super().__init__(message)
        self.status, self.retry_after, self.detail = status, retry_after, detail

    @property
    def temporary(self) -> bool:
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500

    @property
    def in_full(self) -> str:
        return f"{self} {self.detail}".strip()


def _wait_before_retry(error: BaseException) -> bool | float:
    if not isinstance(error, RunpodError) or not error.temporary:
        return False
    if error.retry_after is None:
        return True
    return error.retry_after <= _LONGEST_PATIENT_WAIT and error.retry_after + 0.1


patiently = stamina.retry(on=_wait_before_retry, attempts=6, timeout=150, wait_initial=0.5, wait_max=15)


class NoAnswerYetError(RunpodError):
    """RunPod has the request, and may still carry it out."""


class Connection:
    def __init__(self, url: str, key: Callable[[], str]) -> None:
        self._url, self._key = url, key

    @cached_property
    def _http(self) -> httpx.Client:
        return sync_client(self._url, _timeout(_ANSWER_SECONDS))

    def send(self, method: str, path: str, body: object = None, *, seconds: float = _ANSWER_SECONDS) -> bytes:
        """One request. RunPod has no idempotency, so only the caller knows whether a second is safe."""
        key = self._key()
        try:
            headers = {"authorization": f"Bearer {key}"}
            response = self._http.request(
                method, f"{self._url}/{path}", json=body, headers=headers, timeout=_timeout(seconds)
            )
        except httpx.ReadTimeout:
            raise NoAnswerYetError("RunPod gave no usable answer (ReadTimeout).") from None
        except (httpx.HTTPError, ValueError) as error:
            raise RunpodError(f"RunPod gave no usable answer ({type(error).__name__}).") from None
        if response.is_success:
            return response.content
        message = f"RunPod answered HTTP {response.status_code}. {_ADVICE.get(response.status_code, '')}".strip()
        raise RunpodError(message, response.status_code, _retry_after(response), response.text.replace(key, "…")[:600])

    def ask(self, reply: type[T], method: str, path: str, body: object = None) -> T:
        try:
            return reply.model_validate_json(self.send(method, path, body))
        except ValidationError:
            raise RunpodError("RunPod gave no usable answer (not what its API describes).") from None


def _timeout(seconds: float) -> httpx.Timeout:
    return httpx.Timeout(seconds, connect=3)


def _retry_after(response: httpx.Response) -> float | None:
    try:
        seconds = float(response.headers["retry-after"])
    except (KeyError, ValueError):
        return None
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER) if math.isfinite(seconds) else None


class Endpoint(OpenModel):
    id: str
    name: str
    image: str | None = None
    env: dict[str, str] | None = Field(None, repr=False)
    workers: dict[str, int | None] = {}
    created_at: str = Field("", alias="createdAt")

    @property
    def max_workers(self) -> int:
        return self.workers.get("max") or 0


class ListedWorker(BaseModel):
    id: str
    status: str
    """INITIALIZING (pulling the image), IDLE, RUNNING (also while it loads its model), THROTTLED or UNHEALTHY."""
    started_at: datetime | None = Field(None, alias="startedAt")
    """When it was placed on a host, and later when its container last started."""
    version: int | None = None
    is_stale: bool = Field(False, alias="isStale")


class Delegation(BaseModel):
    id: str
    name: str | None = None
    repository: str
    region: str = Field(alias="awsRegion")
    account: str = Field(alias="awsUser")


class _Endpoints(BaseModel):
    endpoints: list[Endpoint]


class _Workers(BaseModel):
    workers: list[ListedWorker]


class _Delegations(BaseModel):
    delegations: list[Delegation]


class _Limits(BaseModel):
    workers: dict[str, Any] = Field(alias="serverlessWorkers")


class Management:
    def __init__(self, url: str, key: Callable[[], str]) -> None:
        self._api = Connection(url, key)

    def endpoints(self) -> list[Endpoint]:
        return self._api.ask(_Endpoints, "GET", "serverless").endpoints

    def create_endpoint(self, settings: dict[str, Any]) -> Endpoint:
        return self._api.ask(Endpoint, "POST", "serverless", settings)

    def change_endpoint(self, endpoint_id: str, changes: dict[str, Any]) -> None:
        self._api.send("PATCH", f"serverless/{endpoint_id}", changes)

    def delete_endpoint(self, endpoint_id: str) -> None:
        self._delete(f"serverless/{endpoint_id}")

    def workers(self, endpoint_id: str) -> list[ListedWorker]:
        return self._api.ask(_Workers, "GET", f"serverless/{endpoint_id}/workers").workers

    def worker_quota(self) -> int | None:
        """The most that the `workers.max` of all the account's endpoints may add up to. None is no limit."""
        limit: int | None = self._api.ask(_Limits, "GET", "account/limits").workers.get("limit")
        return limit

    def delegations(self) -> list[Delegation]:
        return self._api.ask(_Delegations, "GET", "registries/delegations").delegations

    def delegate(self, repository_arn: str, name: str) -> None:
        self._api.send("POST", "registries/delegations", {"resource": repository_arn, "name": name})

    def revoke(self, delegation_id: str) -> None:
        self._delete(f"registries/delegations/{delegation_id}")

    def _delete(self, path: str) -> None:
        try:
            self._api.send("DELETE", path)
        except RunpodError as error:
            if error.status != 404:
                raise
