"""People's reviews, in the documents bucket: one object for each owner, file and page, apart from any job."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from lambdas.model.ids import derived_id
from lambdas.stores.files import Files, error_code
from lambdas.stores.table import Item, Table
from pagefleet.cloud.names import ITEM_VERSION, REVIEWS
from pagefleet.schemas.reviews import StoredReview

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client


class Reviews:
    def __init__(self, client: "S3Client", files: Files, table: Table) -> None:
        self._s3, self._files, self._table = client, files, table

    def get(self, owner: str, sha256: str, number: int) -> tuple[StoredReview | None, str | None]:
        """Also returns its ETag, for `put`."""
        key = _object_key(owner, sha256, number)
        return self._load(key) if self._files.look_up(self._files.documents_bucket, key) else (None, None)

    def put(self, owner: str, review: StoredReview, etag: str | None) -> bool:
        """False if another review of the page was stored since `get`."""
        self._table.update(_marker(owner, review.sha256), "SET #version = :version", version=ITEM_VERSION)
        condition: dict[str, Any] = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        try:
            self._s3.put_object(
                Bucket=self._files.documents_bucket,
                Key=_object_key(owner, review.sha256, review.number),
                Body=review.model_dump_json().encode(),
                ContentType="application/json",
                **condition,
            )
        except ClientError as error:
            if error_code(error) in ("PreconditionFailed", "ConditionalRequestConflict"):
                return False
            raise
        return True

    def of_file(self, owner: str, sha256: str | None) -> Iterator[StoredReview]:
        return (self._load(key)[0] for key in (self._keys(owner, sha256) if sha256 else ()))

    def exist(self, owner: str, sha256: str) -> bool:
        return self._table.get(_marker(owner, sha256)) is not None

    def erase(self, owner: str, sha256: str) -> None:
        if self._table.get(_marker(owner, sha256)):
            for key in self._keys(owner, sha256):
                self._files.delete_result(key)
            self._table.delete(_marker(owner, sha256))

    def _keys(self, owner: str, sha256: str) -> list[str]:
        # Nearly every file has no review, and the table says so for a fortieth of the price of a listing.
        return self._files.list_results(_prefix(owner, sha256)) if self._table.get(_marker(owner, sha256)) else []

    def _load(self, key: str) -> tuple[StoredReview, str]:
        reply = self._s3.get_object(Bucket=self._files.documents_bucket, Key=key)
        return StoredReview.model_validate_json(reply["Body"].read()), reply["ETag"]


def _prefix(owner: str, sha256: str) -> str:
    return f"{REVIEWS}{derived_id(owner)}/{sha256}/"


def _object_key(owner: str, sha256: str, number: int) -> str:
    return f"{_prefix(owner, sha256)}{number}.json"


def _marker(owner: str, sha256: str) -> Item:
    return {"pk": f"reviewed#{derived_id(owner, sha256)}", "sk": "reviewed"}
