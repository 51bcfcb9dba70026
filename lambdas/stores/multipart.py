"""Multipart uploads to the documents bucket, which one invocation after another adds to."""

from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from lambdas.stores.files import error_code

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

LEAST_PART_BYTES = 5 * 2**20


class MultipartUploads:
    def __init__(self, client: "S3Client", bucket: str) -> None:
        self._s3, self._bucket = client, bucket

    def begin(self, key: str, content_type: str) -> str:
        return self._s3.create_multipart_upload(Bucket=self._bucket, Key=key, ContentType=content_type)["UploadId"]

    def add(self, key: str, upload_id: str, parts: list[str], data: bytes, *, is_last: bool) -> list[str]:
        """Returns the ETags of all its parts."""
        where: dict[str, Any] = {"Bucket": self._bucket, "Key": key, "UploadId": upload_id}
        try:
            parts = [*parts, self._s3.upload_part(**where, PartNumber=len(parts) + 1, Body=data)["ETag"]]
            if is_last:
                tags: Any = [{"PartNumber": number, "ETag": tag} for number, tag in enumerate(parts, 1)]
                self._s3.complete_multipart_upload(**where, MultipartUpload={"Parts": tags})
        except ClientError as error:
            if not (is_last and error_code(error) == "NoSuchUpload"):  # An attempt that crashed had completed it.
                raise
        return parts
