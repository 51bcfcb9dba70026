"""HTTP requests to a deployment and to its presigned S3 URLs. Temporary failures are retried."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from pagefleet.addresses import check_http_url
from pagefleet.client.arguments import check_string
from pagefleet.errors import ApiError, UsageError
from pagefleet.http import describe_failure, is_temporary, retry_temporary, sync_client, without_credentials
from pagefleet.schemas.jobs import Problem, Upload

T = TypeVar("T", bound=BaseModel)
REQUEST_SECONDS = 60


class OutageError(ApiError):
    """The deployment did not answer, or had a server error. A retry may help."""


class Transport:
    def __init__(self, url: str | None, key: str | None) -> None:
        check_string("url", url)
        check_string("key", key)
        url = os.environ.get("PAGEFLEET_API") or None if url is None else url
        if url is None:
            raise UsageError("invalid_options", "Give the deployment's address (--api), or set PAGEFLEET_API.")
        try:
            self._url = check_http_url(url.strip()).removesuffix("/v1")
            self.shown_url = without_credentials(self._url)
        except (httpx.InvalidURL, UnicodeError):
            raise UsageError("invalid_options", "The deployment's address is not a valid URL.") from None
        except ValueError as error:
            raise UsageError("invalid_options", f"The deployment's address {error}.") from None
        key = (os.environ.get("PAGEFLEET_API_KEY", "") if key is None else key).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise UsageError("unauthorized", "Set PAGEFLEET_API_KEY to a key of the deployment.")
        # Sent only to the API: S3 rejects a presigned request that also carries it.
        self._bearer = {"authorization": f"Bearer {key}"}
        self._http = sync_client(self._url, httpx.Timeout(REQUEST_SECONDS, connect=10))

    def close(self) -> None:
        self._http.close()

    def call(
        self, reply: type[T], method: str, path: str, body: BaseModel | None = None, idempotency_key: str | None = None
    ) -> T:
        fields = body.model_dump(exclude_none=True) if body else None
        headers = {"idempotency-key": idempotency_key} if idempotency_key else {}
        try:
            return self._parse(reply, retry_temporary(self._send)(method, path, headers, json=fields))
        except UnicodeEncodeError:
            raise UsageError("invalid_options", "An argument is not valid Unicode.") from None
        except httpx.HTTPError as error:
            raise self._api_error(error) from None

    def get_once(self, reply: type[T], path: str, seconds: float) -> T:
        try:
            return self._parse(reply, self._send("GET", path, {}, timeout=seconds))
        except httpx.HTTPError as error:
            raise self._api_error(error) from None

    def redirect(self, path: str) -> str:
        try:
            return retry_temporary(self._send)("GET", path, {}).headers["location"]
        except httpx.HTTPError as error:
            raise self._api_error(error) from None

    def delete(self, path: str) -> None:
        attempts = 0

        @retry_temporary
        def send() -> None:
            nonlocal attempts
            attempts += 1
            self._send("DELETE", path, {})

        try:
            send()
        except httpx.HTTPError as error:
            failure = self._api_error(error)
            deleted_by_an_earlier_attempt = failure.code == "not_found" and attempts > 1
            if not deleted_by_an_earlier_attempt:
                raise failure from None

    def upload(self, upload: Upload, path: Path) -> None:
        @retry_temporary
        def post() -> None:
            with path.open("rb") as file:  # httpx streams it.
                self._http.post(upload.url, data=upload.fields, files={"file": ("file", file)}).raise_for_status()

        if path.stat().st_size > upload.max_bytes:
            message = f"This deployment takes {upload.max_bytes:,} bytes. Split the file, or raise limits.max_bytes."
            raise ApiError("too_large", message)
        try:
            post()
        except httpx.HTTPError as error:
            raise ApiError("upload_failed", f"The upload failed ({describe_failure(error)}). Try again.") from None

    def download(self, url: str, path: Path) -> None:
        @retry_temporary
        def save() -> None:
            with self._http.stream("GET", url) as response, path.open("wb") as file:
                file.writelines(response.raise_for_status().iter_bytes())

        try:
            save()
        except httpx.HTTPError as error:
            message = f"A result could not be fetched ({describe_failure(error)}). Try again."
            raise ApiError("download_failed", message) from None

    def _send(self, method: str, path: str, headers: Mapping[str, str], **more: Any) -> httpx.Response:
        response = self._http.request(method, self._url + path, headers={**self._bearer, **headers}, **more)
        return response if response.status_code == httpx.codes.FOUND else response.raise_for_status()

    def _parse(self, reply: type[T], response: httpx.Response) -> T:
        try:
            return reply.model_validate_json(response.content)
        except ValueError:
            raise ApiError("api_error", f"{self.shown_url} does not answer as a pagefleet API does.") from None

    def _api_error(self, error: httpx.HTTPError) -> ApiError:
        kind = OutageError if is_temporary(error) else ApiError
        if isinstance(error, httpx.HTTPStatusError):
            with suppress(ValueError):
                problem = Problem.model_validate_json(error.response.content)
                return kind(problem.code, problem.detail)
        return kind(
            "api_error", f"Cannot use the API at {self.shown_url} ({describe_failure(error)}). Check the address."
        )
