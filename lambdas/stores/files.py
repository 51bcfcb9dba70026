"""S3: the documents bucket, the work bucket, and the users' source buckets."""

from collections.abc import Mapping
from datetime import UTC
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from lambdas.model.objects import S3Object, password_key, upload_key
from pagefleet.cloud.names import INBOX
from pagefleet.errors import DocumentError
from pagefleet.schemas.jobs import Upload
from pagefleet.schemas.worker import PUT_HEADERS

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_UPLOAD_SECONDS = 3600
DOWNLOAD_SECONDS = 900
_SOURCE_SECONDS = 120  # Short, since the URL would also fetch a later file with the same key.
_LONGEST_PASSWORD_BYTES = 4096
_MOST_EMPTY_PAGES = 200
_GONE = ("404", "NoSuchKey", "NoSuchBucket")
_DENIED = ("403", "AccessDenied")


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


class Files:
    def __init__(self, client: "S3Client", documents_bucket: str, work_bucket: str, work_days: int) -> None:
        self._work_days = work_days
        self._s3 = client
        self.documents_bucket = documents_bucket
        self.work_bucket = work_bucket

    def look_up(self, bucket: str, key: str) -> S3Object | None:
        """None if it is missing or forbidden, which S3 tells apart only for those who may list the bucket."""
        try:
            head = self._s3.head_object(Bucket=bucket, Key=key)
        except ClientError as error:
            if error_code(error) in _GONE + _DENIED:
                return None
            raise
        return _s3_object(bucket, key, head | {"Size": head["ContentLength"]})

    def look_up_in_inbox(self, key: str) -> S3Object | None:
        """A listing also shows a file that we may not read, which must fail with a reason, not count as deleted."""
        if file := self.look_up(self.documents_bucket, key):
            return file
        listed = self._s3.list_objects_v2(Bucket=self.documents_bucket, Prefix=key, MaxKeys=1).get("Contents", [])
        return next((_s3_object(self.documents_bucket, key, one) for one in listed if one["Key"] == key), None)

    def has_work(self, key: str) -> bool:
        return self.look_up(self.work_bucket, key) is not None

    def list_inbox(self, after_key: str) -> tuple[list[S3Object], bool]:
        """Up to a thousand files, and whether there are more."""
        return self._list_some(self.documents_bucket, INBOX, after_key)

    def list_source(self, bucket: str, prefix: str, after_key: str) -> tuple[list[S3Object], bool]:
        """As `list_inbox`. Raises DocumentError if the bucket is not there, or not ours to list."""
        try:
            return self._list_some(bucket, prefix, after_key)
        except ClientError as error:
            if error_code(error) in (*_GONE, *_DENIED, "AllAccessDisabled"):
                message = f"s3://{bucket}/{prefix} cannot be listed. Check the bucket's name and its policy."
                raise DocumentError("source_unreadable", message) from None
            raise

    def _list_some(self, bucket: str, prefix: str, after_key: str) -> tuple[list[S3Object], bool]:
        """Over a long run of deleted keys in a versioned bucket, S3 answers with pages that are empty."""
        start: dict[str, Any] = {"StartAfter": after_key} if after_key else {}
        for _ in range(_MOST_EMPTY_PAGES):
            reply = self._s3.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1000, **start)
            if reply.get("Contents") or not reply["IsTruncated"]:
                return [_s3_object(bucket, one["Key"], one) for one in reply.get("Contents", [])], reply["IsTruncated"]
            start = {"ContinuationToken": reply["NextContinuationToken"]}
        message = f"s3://{bucket}/{prefix} has too many deleted keys to be listed. Expire its delete markers."
        raise DocumentError("source_unreadable", message)

    def list_work(self, prefix: str) -> list[str]:
        return self._list(self.work_bucket, prefix)

    def list_results(self, prefix: str) -> list[str]:
        return self._list(self.documents_bucket, prefix)

    def has_results(self, prefix: str) -> bool:
        return bool(self._s3.list_objects_v2(Bucket=self.documents_bucket, Prefix=prefix, MaxKeys=1).get("Contents"))

    def _list(self, bucket: str, prefix: str) -> list[str]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [one["Key"] for page in pages for one in page.get("Contents", [])]

    def expired(self, what: str) -> DocumentError:
        message = f"{what} is gone: working files are kept for work_days ({self._work_days}). Send the file again."
        return DocumentError("working_file_expired", message)

    def download(self, file: S3Object, path: Path) -> None:
        """Raises DocumentError if that version can no longer be had."""
        try:
            body = self._s3.get_object(Bucket=file.bucket, Key=file.key, IfMatch=file.etag)["Body"]
        except ClientError as error:
            if error_code(error) in _GONE and file.bucket == self.work_bucket:
                raise self.expired("The upload") from None
            if error_code(error) in (*_GONE, "PreconditionFailed"):
                message = "The file was replaced or deleted before it was read. Send it again."
                raise DocumentError("source_changed", message) from None
            if error_code(error) in (*_DENIED, "InvalidObjectState"):
                message = "The file cannot be fetched. It was deleted or archived, or the stack may not read it."
                raise DocumentError("source_unreadable", message) from None
            raise
        with path.open("wb") as copy:
            copy.writelines(body.iter_chunks(2**20))

    def password_of(self, job_id: str) -> str:
        if (password := self.get_work(password_key(job_id), _LONGEST_PASSWORD_BYTES)) is None:
            raise self.expired("The password")
        return password.decode()

    def put_work(self, key: str, content: bytes | IO[bytes], **metadata: str) -> None:
        self._s3.put_object(Bucket=self.work_bucket, Key=key, Body=content, Metadata=metadata)

    def get_work(self, key: str, most_bytes: int) -> bytes | None:
        """At most that many bytes of the object, or None if it is not there."""
        try:
            body = self._s3.get_object(Bucket=self.work_bucket, Key=key)["Body"]
        except ClientError as error:
            if error_code(error) in _GONE:
                return None
            raise
        with body:
            content = body.read(most_bytes)
            # botocore notices a download that was cut short only at a read that finds nothing more.
            while len(content) < most_bytes and (more := body.read(most_bytes - len(content))):
                content += more
            return content

    def put_result(self, key: str, content: IO[bytes], content_type: str, **options: Any) -> None:
        self._s3.put_object(Bucket=self.documents_bucket, Key=key, Body=content, ContentType=content_type, **options)

    def delete_result(self, key: str) -> None:
        self._s3.delete_object(Bucket=self.documents_bucket, Key=key)

    def delete_work(self, key: str) -> None:
        self._s3.delete_object(Bucket=self.work_bucket, Key=key)

    def delete_version(self, file: S3Object) -> None:
        """A newer upload of the key is left, even of the same bytes, since it has a job of its own."""
        current = self.look_up(file.bucket, file.key)
        if current and current.is_same_version(file) and current.modified == file.modified:
            try:
                self._s3.delete_object(Bucket=file.bucket, Key=file.key, IfMatch=file.etag)
            except ClientError as error:
                if error_code(error) not in (*_GONE, "PreconditionFailed"):
                    raise

    def upload_form(self, job_id: str, most_bytes: int) -> Upload:
        # From 0, so that an empty file becomes a failed document and not a job that waits for ever.
        conditions = [["content-length-range", 0, most_bytes]]
        form = self._s3.generate_presigned_post(self.work_bucket, upload_key(job_id), None, conditions, _UPLOAD_SECONDS)
        return Upload.model_validate({**form, "max_bytes": most_bytes})

    def result_uri(self, key: str) -> str:
        return f"s3://{self.documents_bucket}/{key}"

    def result_url(self, key: str) -> str:
        where = {"Bucket": self.documents_bucket, "Key": key}
        return self._s3.generate_presigned_url("get_object", where, DOWNLOAD_SECONDS)

    def source_url(self, file: S3Object) -> str:
        return self._s3.generate_presigned_url("get_object", {"Bucket": file.bucket, "Key": file.key}, _SOURCE_SECONDS)

    def work_url(self, key: str, seconds: int) -> str:
        where = {"Bucket": self.work_bucket, "Key": key}
        return self._s3.generate_presigned_url("get_object", where, seconds)

    def write_once_url(self, key: str, seconds: int) -> str:
        signed = {"ContentType": PUT_HEADERS["content-type"], "IfNoneMatch": PUT_HEADERS["if-none-match"]}
        return self._s3.generate_presigned_url(
            "put_object", {"Bucket": self.work_bucket, "Key": key, **signed}, seconds
        )


def _s3_object(bucket: str, key: str, facts: Mapping[str, Any]) -> S3Object:
    # A listing may give fractions of a second, which a HEAD request never does.
    modified = facts["LastModified"].astimezone(UTC).isoformat(timespec="seconds")
    return S3Object(
        bucket=bucket,
        key=key,
        etag=facts["ETag"],
        size=facts["Size"],
        modified=modified,
        metadata=facts.get("Metadata", {}),
        is_archived=facts.get("StorageClass") in ("GLACIER", "DEEP_ARCHIVE"),
    )
