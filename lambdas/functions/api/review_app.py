"""The routes that `pagefleet review` needs, apart from those of jobs and their pages."""

from aws_lambda_powertools.event_handler import Response

from lambdas.functions._http import json_reply
from lambdas.functions.api.openapi import describe
from lambdas.functions.api.routing import Id, app, current_caller, own_job
from lambdas.model.access import Right
from lambdas.services import services
from pagefleet.errors import PagefleetError
from pagefleet.schemas.review_app import KeyView, ScanView


@app.get("/v1/key", **describe("Get this API key's name, role and rights", 200, KeyView))
def get_key() -> Response[str]:
    key = current_caller(Right.WATCH)
    rights = [right.name.lower() for right in Right if key.may(right)]
    return json_reply(KeyView(name=key.owner, role=key.role, rights=rights))


@app.get("/v1/jobs/<job_id>/scan", **describe("Get a URL of the file that a job read", 200, ScanView))
def get_scan(job_id: Id) -> Response[str]:
    job, files = own_job(job_id, Right.READ), services().files
    if not (job.file and job.sha256):
        raise PagefleetError("not_found", "The job has not opened a file.")
    # Whatever has since been put under the same key may not be this API key's to read.
    current = files.look_up(job.file.bucket, job.file.key)
    if not (current and (current.etag, current.size) == (job.file.etag, job.file.size)):
        is_upload = job.file.bucket == files.work_bucket
        why = "An upload is kept only for work_days" if is_upload else "It was replaced, deleted or archived"
        raise PagefleetError("not_found", f"The job's file is gone. {why}.")
    return json_reply(ScanView(url=files.source_url(job.file), sha256=job.sha256))
