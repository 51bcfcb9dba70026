"""The command line's client for a deployment's HTTPS API."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from pagefleet.batches import BatchList, BatchView
from pagefleet.errors import DocumentError, PagefleetError
from pagefleet.fleets import FleetList, FleetView
from pagefleet.http import async_client, describe_failure, retry_temporary
from pagefleet.jobs import JobList, JobView, ModelList, Upload
from pagefleet.options import Options

T = TypeVar("T", bound=BaseModel)


class ApiError(PagefleetError):
    """The deployment refused a request, or could not be reached."""


class ApiClient:
    def __init__(self, url: str, key: str, http: httpx.AsyncClient) -> None:
        self._url = url.removesuffix("/v1")
        self._http = http
        # Sent to the API alone: S3 refuses a presigned request that also carries it.
        self._bearer = {"authorization": f"Bearer {key}"}

    async def models(self) -> ModelList:
        return await self._get(ModelList, "/v1/models")

    async def fleets(self) -> FleetList:
        return await self._get(FleetList, "/v1/fleets")

    async def resume(self, model: str) -> FleetView:
        response = await self._call("POST", f"/v1/fleets/{quote(model, safe='')}/resume")
        return FleetView.model_validate_json(response.content)

    async def create_job(self, filename: str, options: Options) -> JobView:
        body = {"filename": filename, "options": options.model_dump(exclude_none=True)}
        response = await self._call("POST", "/v1/jobs", body, {"idempotency-key": uuid.uuid4().hex})
        return JobView.model_validate_json(response.content)

    async def redo(self, job_id: str, options: Options) -> JobView:
        path, body = f"/v1/jobs/{quote(job_id, safe='')}/redo", {"options": options.model_dump(exclude_none=True)}
        response = await self._call("POST", path, body, {"idempotency-key": uuid.uuid4().hex})
        return JobView.model_validate_json(response.content)

    async def job(self, job_id: str) -> JobView:
        return JobView.model_validate_json((await self._call("GET", f"/v1/jobs/{job_id}")).content)

    async def jobs(self) -> AsyncIterator[JobView]:
        """Newest first."""
        cursor: str | None = ""
        while cursor is not None:
            page = await self._get(JobList, f"/v1/jobs?limit=100&cursor={quote(cursor)}")
            cursor = page.next_cursor
            for job in page.jobs:
                yield job

    async def post_batch(self, path: str, request: BaseModel | None) -> BatchView:
        """`path` is empty to start one, and else its id and an action."""
        body = request.model_dump(exclude_none=True) if request else None
        response = await self._call("POST", f"/v1/batches/{quote(path)}".rstrip("/"), body)
        return BatchView.model_validate_json(response.content)

    async def batch(self, batch_id: str) -> BatchView:
        return await self._get(BatchView, f"/v1/batches/{quote(batch_id, safe='')}")

    async def batches(self) -> BatchList:
        return await self._get(BatchList, "/v1/batches")

    async def upload(self, upload: Upload, path: Path) -> None:
        try:
            await self._post_file(upload, path)
        except httpx.HTTPError as error:
            if isinstance(error, httpx.HTTPStatusError) and b"EntityTooLarge" in error.response.content:
                message = "The file is larger than this deployment takes. Split it, or raise limits.max_bytes."
                raise DocumentError("too_large", message) from None
            raise ApiError("upload_failed", f"The upload failed ({describe_failure(error)}). Try again.") from None

    async def download_to(self, url: str, path: Path) -> None:
        try:
            await self._save(url, path)
        except httpx.HTTPError as error:
            message = f"A result could not be fetched ({describe_failure(error)}). Try again."
            raise ApiError("download_failed", message) from None

    async def _get(self, reply: type[T], path: str) -> T:
        response = await self._call("GET", path)
        try:
            return reply.model_validate_json(response.content)
        except ValueError:
            raise ApiError("api_error", f"{self._url} does not answer as a pagefleet API does.") from None

    async def _call(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> httpx.Response:
        try:
            return await self._send(method, self._url + path, body, self._bearer | (headers or {}))
        except httpx.HTTPError as error:
            if isinstance(error, httpx.HTTPStatusError) and _is_problem(error.response):
                problem = error.response.json()
                raise ApiError(problem["code"], problem["detail"]) from None
            message = f"Cannot use the API at {self._url} ({describe_failure(error)}). Check the address."
            raise ApiError("api_error", message) from None

    @retry_temporary
    async def _send(
        self, method: str, url: str, body: object = None, headers: dict[str, str] | None = None
    ) -> httpx.Response:
        return (await self._http.request(method, url, json=body, headers=headers)).raise_for_status()

    @retry_temporary
    async def _save(self, url: str, path: Path) -> None:
        async with self._http.stream("GET", url) as response:
            with path.open("wb") as file:
                async for piece in response.raise_for_status().aiter_bytes():
                    file.write(piece)

    @retry_temporary
    async def _post_file(self, upload: Upload, path: Path) -> None:
        with path.open("rb") as file:
            response = await self._http.post(upload.url, data=upload.fields, files={"file": ("file", file)})
        response.raise_for_status()


@asynccontextmanager
async def open_client(url: str, key: str) -> AsyncIterator[ApiClient]:
    async with async_client(url, httpx.Timeout(60, connect=10)) as http:
        yield ApiClient(url, key, http)


def _is_problem(response: httpx.Response) -> bool:
    is_json = response.headers.get("content-type", "").startswith("application/problem+json")
    return is_json and {"code", "detail"} <= set(response.json())
