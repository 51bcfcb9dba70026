"""`POST /v1/jobs` in its three forms: a file to be uploaded, a file in S3, or the file as the body."""

import hashlib
import hmac
import uuid
from collections.abc import Mapping
from pathlib import PurePosixPath

from lambdas.functions._http import json_fields
from lambdas.model.ids import derived_id
from lambdas.model.job import Job, Step, next_step
from lambdas.model.objects import S3Object
from lambdas.pipeline.batches.ownership import check_is_no_foreign_result
from lambdas.pipeline.common.sources import may_read
from lambdas.pipeline.ingest import start_requested_file, take_content
from lambdas.services import Services
from pagefleet.errors import PagefleetError
from pagefleet.schemas.jobs import ExportRequest, JobRequest, RedoRequest
from pagefleet.schemas.options import Options

_LONGEST_KEY_BYTES = 1024


def create_job(services: Services, owner: str, query: dict[str, str], body: bytes, headers: Mapping[str, str]) -> Job:
    request, content = _parse(query, body, headers.get("content-type", "").lower())
    settings = services.config.settings_for(request.options)
    idempotency_key = headers.get("idempotency-key")
    job_id = derived_id(owner, idempotency_key) if idempotency_key else uuid.uuid4().hex
    # The password stays out, since this hash outlives it.
    asked = request.model_dump_json(exclude={"options": {"password"}}).encode()
    request_hash = hashlib.sha256(asked + (b"" if content is None else b"\n" + content)).hexdigest()

    check = _password_check(headers, request.options.password) if idempotency_key else None
    job = services.jobs.get(job_id) if idempotency_key else None
    if job and check and check != job.password_check and job.request_hash == request_hash:
        corrected = services.jobs.get(derived_id(job_id, check))
        if corrected or _may_lack_its_password(job):
            job_id, job = derived_id(job_id, check), corrected
    if job is None:
        file = _find_source(services, owner, request.source) if request.source is not None else None
        name = request.filename or PurePosixPath(request.source or "").name
        password, reuse = request.options.password, request.options.reuse is not False
        job = start_requested_file(
            services,
            job_id,
            owner,
            name,
            settings,
            file=file,
            password=password,
            request_hash=request_hash,
            password_check=check,
            reuse=reuse,
            metadata=request.options.metadata,
        )
    if job.deleted_at:
        raise PagefleetError("idempotency_conflict", "The job of this Idempotency-Key was deleted. Use a new one.")
    if job.request_hash != request_hash:
        raise PagefleetError("idempotency_conflict", "This Idempotency-Key was used for another request.")

    if next_step(job) is Step.AWAIT_UPLOAD and content is not None:
        take_content(services, job, content)
        services.queues.request_next_step(job)  # The file's S3 event would start it a second later.
    elif job.status == "queued" and job.source:
        services.queues.request_next_step(job)
    return job


def redo_key(headers: Mapping[str, str], request: RedoRequest | ExportRequest) -> str | None:
    """The request's Idempotency-Key. With another password, it is another request."""
    password = request.options.password if isinstance(request, RedoRequest) else request.password
    key, check = headers.get("idempotency-key"), _password_check(headers, password)
    return derived_id(key, check) if key and check else key


def _password_check(headers: Mapping[str, str], password: str | None) -> str | None:
    """Tells two passwords apart. Without the API key's secret, it is no help in guessing one."""
    secret = headers.get("authorization", "").partition(" ")[2].strip()
    return hmac.new(secret.encode(), password.encode(), hashlib.sha256).hexdigest()[:32] if password else None


def _may_lack_its_password(job: Job) -> bool:
    if job.error:
        return job.error.code == "password_required"
    # The first release stored no check, so its job may have this very password.
    return job.status in ("awaiting_upload", "queued") and (job.password_check is not None or not job.has_password)


def _parse(query: dict[str, str], body: bytes, content_type: str) -> tuple[JobRequest, bytes | None]:
    """The request, and the file if it came as the body."""
    if content_type.startswith("multipart/"):
        raise PagefleetError("unsupported_body", "Send the file itself as the body (curl --data-binary), not a form.")
    if not body and "filename" not in query:
        raise PagefleetError("invalid_request", "The request has no body. Send JSON, or a file with ?filename=NAME.")
    # curl -d labels JSON as a form, and no file that we read starts with a brace.
    if "filename" in query or not (content_type.startswith("application/json") or body.lstrip().startswith(b"{")):
        filename = query.pop("filename", "document")
        options = Options.parse(query, code="invalid_request", origin="Query", from_text=True)
        return JobRequest.parse(
            {"filename": filename, "options": options}, code="invalid_request", origin="Query"
        ), body
    if query:
        raise PagefleetError("invalid_request", "With a JSON body, options go in its `options`, not in the query.")
    fields = json_fields(body, " To send a file as the body, add ?filename=NAME.")
    return JobRequest.parse(fields, code="invalid_request", origin="Body"), None


def _find_source(services: Services, owner: str, source: str) -> S3Object:
    bucket, _, key = source.removeprefix("s3://").partition("/")
    if not source.startswith("s3://") or not key or key.endswith("/") or len(key.encode()) > _LONGEST_KEY_BYTES:
        raise PagefleetError("invalid_request", "`source` must name one file, as s3://bucket/key.")
    if not may_read(services, owner, bucket, key):
        raise PagefleetError("source_not_allowed", "This key may not read that source. See allowed_sources.")
    file = services.files.look_up(bucket, key)
    if file is None:
        raise PagefleetError("source_not_found", "That source does not exist, or the stack may not read it.")
    check_is_no_foreign_result(services, owner, file)
    return file
