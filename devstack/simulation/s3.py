"""S3 in memory, with presigned URLs and the rules and notifications that send its events to SQS."""

import hashlib
import io
import json
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, islice, takewhile
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote_plus, urlencode

import httpx
from botocore.exceptions import ClientError
from botocore.response import StreamingBody
from sortedcontainers import SortedDict

from devstack.simulation.sqs import Sqs
from devstack.template import Properties

URL = "http://s3.test"


def refusal(code: str) -> ClientError:
    return ClientError({"Error": {"Code": code}}, "")


@dataclass
class Object:
    content: bytes | Path
    etag: str
    size: int
    modified: datetime
    metadata: dict[str, str]
    kind: str = "STANDARD"

    def open(self) -> IO[bytes]:
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()


class S3:
    def __init__(self, rules: list[Properties], sqs: Sqs, folder: Path | None = None) -> None:
        """With a folder, the objects are stored on disk, so that they do not count as this process's memory."""
        self.buckets: dict[str, SortedDict[str, Object]] = defaultdict(SortedDict)
        self.uploads: dict[str, dict[int, bytes]] = {}
        self.after_change: Callable[[str, str], None] = lambda bucket, key: None
        self.notifications: dict[str, dict[str, str]] = {}
        """By bucket and key prefix, the queue that is told of new objects."""
        self.event_seconds = 0.0
        self._rules, self._sqs, self._folder, self._numbers = rules, sqs, folder, count()

    def put_object(
        self,
        Bucket: str,
        Key: str,
        Body: bytes | IO[bytes],
        Metadata: dict[str, str] | None = None,
        IfNoneMatch: str | None = None,
        IfMatch: str | None = None,
        **_: object,
    ) -> None:
        if IfMatch:
            self._find(Bucket, Key, IfMatch)
        if IfNoneMatch and Key in self.buckets[Bucket]:
            raise refusal("PreconditionFailed")
        source, digest = io.BytesIO(Body) if isinstance(Body, bytes) else Body, hashlib.md5()
        path = self._folder and self._folder / str(next(self._numbers))
        in_memory = io.BytesIO()
        with path.open("wb") if path else in_memory as copy:
            while chunk := source.read(2**20):
                copy.write(chunk)
                digest.update(chunk)
            size, content = copy.tell(), path or in_memory.getvalue()
        now = datetime.now(UTC).replace(microsecond=0)
        self.buckets[Bucket][Key] = Object(content, f'"{digest.hexdigest()}"', size, now, Metadata or {})
        self.after_change(Bucket, Key)
        for rule in self._rules:
            wanted = rule["EventPattern"]["detail"]
            if [Bucket] == wanted["bucket"]["name"] and Key.startswith(wanted["object"]["key"][0]["prefix"]):
                event = {"time": now.isoformat(), "detail": {"bucket": {"name": Bucket}, "object": {"key": Key}}}
                self._sqs.send_message(rule["Targets"][0]["Arn"], json.dumps(event), late_by=self.event_seconds)
        for prefix, queue in self.notifications.get(Bucket, {}).items():
            if Key.startswith(prefix):
                where = {"bucket": {"name": Bucket}, "object": {"key": quote_plus(Key, "/")}}
                records = {"Records": [{"eventTime": datetime.now(UTC).isoformat(), "s3": where}]}
                self._sqs.send_message(queue, json.dumps(records), late_by=self.event_seconds)

    def head_object(self, Bucket: str, Key: str) -> dict[str, Any]:
        one = self._find(Bucket, Key)
        return {"ETag": one.etag, "ContentLength": one.size, "LastModified": one.modified, "Metadata": one.metadata}

    def get_object(self, Bucket: str, Key: str, IfMatch: str | None = None) -> dict[str, Any]:
        one = self._find(Bucket, Key, IfMatch)
        if one.kind == "GLACIER":
            raise refusal("InvalidObjectState")
        return {"Body": StreamingBody(one.open(), one.size), "ETag": one.etag}

    def delete_object(self, Bucket: str, Key: str, IfMatch: str | None = None) -> None:
        if IfMatch:
            self._find(Bucket, Key, IfMatch)
        self.buckets[Bucket].pop(Key, None)
        self.after_change(Bucket, Key)

    def list_objects_v2(
        self, Bucket: str, Prefix: str, StartAfter: str | None = None, MaxKeys: int | None = None, **_: object
    ) -> dict[str, Any]:
        """Without `StartAfter` or `MaxKeys`, the caller is taken to be a paginator, and gets every key."""
        objects, most = self.buckets[Bucket], MaxKeys or (1000 if StartAfter else 10**9)
        onward = objects.irange(max(Prefix, f"{StartAfter or ''}\0"))
        keys = list(islice(takewhile(lambda key: key.startswith(Prefix), onward), most + 1))
        contents = [
            {"Key": key, "ETag": one.etag, "Size": one.size, "LastModified": one.modified, "StorageClass": one.kind}
            for key in keys[:most]
            for one in [objects[key]]
        ]
        return {"Contents": contents, "IsTruncated": len(keys) > most}

    def create_multipart_upload(self, **_: object) -> dict[str, str]:
        self.uploads[upload_id := str(next(self._numbers))] = {}
        return {"UploadId": upload_id}

    def upload_part(self, UploadId: str, PartNumber: int, Body: bytes, **_: object) -> dict[str, str]:
        if UploadId not in self.uploads:
            raise refusal("NoSuchUpload")
        self.uploads[UploadId][PartNumber] = Body
        return {"ETag": hashlib.md5(Body).hexdigest()}

    def complete_multipart_upload(self, Bucket: str, Key: str, UploadId: str, MultipartUpload: dict[str, Any]) -> None:
        parts = self.uploads.pop(UploadId)
        self.put_object(Bucket, Key, b"".join(parts[part["PartNumber"]] for part in MultipartUpload["Parts"]))

    def generate_presigned_url(self, _operation: str, where: dict[str, str], seconds: float) -> str:
        """The "signature" is just the expiry time."""
        signed = {"X-Amz-Signature": time.time() + seconds, "once": where.get("IfNoneMatch", "")}
        return f"{URL}?" + urlencode({"bucket": where["Bucket"], "key": where["Key"], **signed})

    def generate_presigned_post(
        self, bucket: str, key: str, _fields: object, _conditions: object, _seconds: object
    ) -> dict[str, Any]:
        return {"url": URL, "fields": {"Bucket": bucket, "Key": key}}

    def answer(self, request: httpx.Request) -> httpx.Response:
        """Serve a request to a presigned URL."""
        query = request.url.params
        bucket, key = query["bucket"], query["key"]
        if time.time() > float(query["X-Amz-Signature"]):
            return httpx.Response(403)
        try:
            if request.method == "GET":
                return httpx.Response(200, content=self._find(bucket, key).read())
            self.put_object(bucket, key, request.content, IfNoneMatch=query["once"])
        except ClientError:
            return httpx.Response(403 if request.method == "GET" else 412)
        return httpx.Response(200)

    def _find(self, bucket: str, key: str, etag: str | None = None) -> Object:
        if key not in self.buckets[bucket]:
            raise refusal("NoSuchKey")
        found: Object = self.buckets[bucket][key]
        if etag not in (None, found.etag):
            raise refusal("PreconditionFailed")
        return found
