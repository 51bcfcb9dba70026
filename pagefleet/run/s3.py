"""Reading results from S3 with the user's own AWS credentials. Nothing else in this package calls AWS."""

import os
import re
import tempfile
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from http import HTTPStatus
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from pagefleet.errors import UsageError
from pagefleet.schemas.formats import RESULT_FILE

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

Download = tuple[str, Path, datetime]
_DOWNLOADS_AT_ONCE = 10  # boto3 keeps this many connections.


def s3_address(location: str | os.PathLike[str]) -> str | None:
    """The address, if that is what was given. A `Path` has lost one of its two slashes."""
    found = re.fullmatch("s3://?(.*)", os.fspath(location), re.IGNORECASE | re.DOTALL)
    return f"s3://{found[1]}" if found else None


def refuse_s3(path: Path) -> None:
    """For the commands that work on a result's folder."""
    if address := s3_address(path):
        raise UsageError(
            "invalid_options",
            f"{address} is in S3, and this command works on a folder. To add formats at the deployment, use "
            "`pagefleet batch export` or `pagefleet jobs export`. To get a folder, use `pagefleet batch download`, "
            "`pagefleet jobs download` or `aws s3 sync`. `pagefleet report` and `pagefleet dataset` take the address.",
        )


def download_results(address: str) -> Generator[Download]:
    """For each document.json under the prefix: its folder's address, a temporary copy, and when it was written."""
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise UsageError("invalid_options", 'Reading from S3 needs boto3: pip install ".[dataset]"') from None
    bucket, _, prefix = address.removeprefix("s3://").partition("/")
    try:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
            client, pending = boto3.client("s3"), deque[Future[Download]]()
            started = (
                threads.submit(_download, client, bucket, key, modified, Path(folder, str(number)))
                for number, (key, modified) in enumerate(_listed(client, bucket, prefix))
            )
            pending.extend(islice(started, _DOWNLOADS_AT_ONCE))
            while pending:
                yield (download := pending.popleft().result())
                download[1].unlink(missing_ok=True)
                pending.extend(islice(started, 1))
    except (BotoCoreError, ClientError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        message = f"Cannot read {address}: {cause}. It takes AWS credentials that allow s3:ListBucket and s3:GetObject."
        raise UsageError("source_unreadable", message) from None


def _listed(client: "S3Client", bucket: str, prefix: str) -> Iterator[tuple[str, datetime]]:
    """A prefix is a folder, so `results/2024` does not include `results/2024-old`."""
    folder = prefix.removesuffix("/") + "/" if prefix else ""
    for page in client.get_paginator("list_objects_v2").paginate(
        Bucket=bucket, Prefix=prefix if _is_result(prefix) else folder
    ):
        yield from ((one["Key"], one["LastModified"]) for one in page.get("Contents", []) if _is_result(one["Key"]))


def _is_result(key: str) -> bool:
    return key.rpartition("/")[2] == RESULT_FILE


def _download(client: "S3Client", bucket: str, key: str, modified: datetime, path: Path) -> Download:
    """A result that was deleted since it was listed leaves no copy, which its reader reports."""
    from boto3.s3.transfer import TransferConfig

    try:
        client.download_file(bucket, key, str(path), Config=TransferConfig(use_threads=False))
    except client.exceptions.ClientError as error:
        if error.response["ResponseMetadata"]["HTTPStatusCode"] != HTTPStatus.NOT_FOUND:
            raise
    return f"s3://{bucket}/{key}".rpartition("/")[0], path, modified
