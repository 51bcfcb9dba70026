"""The two buckets, and the users' own."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError
from pydantic import BaseModel, Field

from pagefleet.deployment import PAGES, READINGS, UPLOADS
from pagefleet.errors import DocumentError
from pagefleet.jobs import Upload
from pagefleet.tasks import RESULT_CONTENT_TYPE

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_UPLOAD_SECONDS = 3600
_DOWNLOAD_SECONDS = 900
_GONE = ("404", "NoSuchKey", "NoSuchBucket")
_DENIED = ("403", "AccessDenied")


class Stored(BaseModel):
    """One version of one object."""

    bucket: str
    key: str
    etag: str
    size: int
    modified: str
    metadata: dict[str, str] = Field({}, exclude=True)

    @property
    def uri(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def upload_key(job_id: str) -> str:
    return UPLOADS + job_id


def page_key(job_id: str, number: int) -> str:
    return f"{PAGES}{job_id}/{number}"


def reading_key(job_id: str, number: int, submission: int | None) -> str:
    """With no submission, the place for a result that the Lambdas write themselves."""
    return f"{READINGS}{job_id}/{number}/{submission or 'given-up'}.json"


def parse_reading_key(key: str) -> tuple[str, int]:
    job_id, number, _ = key.removeprefix(READINGS).split("/")
    return job_id, int(number)


class Files:
    def __init__(self, client: "S3Client", documents_bucket: str, work_bucket: str) -> None:
        self._s3 = client
        self.documents_bucket = documents_bucket
        self.work_bucket = work_bucket

    def look_up(self, bucket: str, key: str) -> Stored | None:
        """None also where we may not look: without the right to list, S3 does not tell the two apart."""
        try:
            head = self._s3.head_object(Bucket=bucket, Key=key)
        except ClientError as error:
            if error_code(error) in _GONE + _DENIED:
                return None
            raise
        modified = head["LastModified"].isoformat()
        return Stored(
            bucket=bucket,
            key=key,
            etag=head["ETag"],
            size=head["ContentLength"],
            modified=modified,
            metadata=head["Metadata"],
        )

    def download(self, file: Stored, path: Path) -> None:
        """Raises DocumentError if that version can no longer be had."""
        try:
            body = self._s3.get_object(Bucket=file.bucket, Key=file.key, IfMatch=file.etag)["Body"]
        except ClientError as error:
            if error_code(error) in (*_GONE, "PreconditionFailed"):
                message = "The file was replaced or deleted before it was read. Send it again."
                raise DocumentError("source_changed", message) from None
            if error_code(error) in (*_DENIED, "InvalidObjectState"):
                message = "The file cannot be fetched. Restore it if it is archived, or let the stack read it."
                raise DocumentError("source_unreadable", message) from None
            raise
        with path.open("wb") as copy:
            copy.writelines(body.iter_chunks(2**20))

    def put_work(self, key: str, content: bytes) -> None:
        self._s3.put_object(Bucket=self.work_bucket, Key=key, Body=content)

    def get_work(self, key: str, most_bytes: int) -> bytes | None:
        """At most that many bytes of the object, or None if it is not there."""
        try:
            body = self._s3.get_object(Bucket=self.work_bucket, Key=key)["Body"]
        except ClientError as error:
            if error_code(error) in _GONE:
                return None
            raise
        with body:
            return body.read(most_bytes)

    def put_result(self, key: str, content: bytes, content_type: str, **options: Any) -> None:
        self._s3.put_object(Bucket=self.documents_bucket, Key=key, Body=content, ContentType=content_type, **options)

    def delete_result(self, key: str) -> None:
        self._s3.delete_object(Bucket=self.documents_bucket, Key=key)

    def upload_form(self, job_id: str, most_bytes: int) -> Upload:
        # From 0, so that an empty file becomes a failed document and not a job that waits for ever.
        conditions = [["content-length-range", 0, most_bytes]]
        form = self._s3.generate_presigned_post(self.work_bucket, upload_key(job_id), None, conditions, _UPLOAD_SECONDS)
        return Upload.model_validate(form)

    def result_url(self, key: str) -> str:
        where = {"Bucket": self.documents_bucket, "Key": key}
        return self._s3.generate_presigned_url("get_object", where, _DOWNLOAD_SECONDS)

    def page_url(self, job_id: str, number: int, seconds: int) -> str:
        where = {"Bucket": self.work_bucket, "Key": page_key(job_id, number)}
        return self._s3.generate_presigned_url("get_object", where, seconds)

    def reading_url(self, key: str, seconds: int) -> str:
        where = {"Bucket": self.work_bucket, "Key": key, "ContentType": RESULT_CONTENT_TYPE}
        return self._s3.generate_presigned_url("put_object", where, seconds)
