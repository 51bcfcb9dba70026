import hashlib
import io
import json
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, islice, takewhile
from pathlib import Path

import httpx
from botocore.exceptions import ClientError
from botocore.response import StreamingBody
from sortedcontainers import SortedDict

URL = "http://s3.test"


def refusal(code):
    return ClientError({"Error": {"Code": code}}, "")


@dataclass
class Object:
    content: bytes | Path
    etag: str
    size: int
    modified: datetime
    metadata: dict
    kind: str = "STANDARD"

    def open(self):
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    def read(self):
        with self.open() as file:
            return file.read()


class S3:
    def __init__(self, rules, sqs, folder=None):
        """With a folder, the objects take none of this process's memory."""
        self.buckets = defaultdict(SortedDict)
        self.uploads = {}
        self.after_change = lambda bucket, key: None
        self._rules, self._sqs, self._folder, self._numbers = rules, sqs, folder, count()

    def put_object(self, Bucket, Key, Body, Metadata=None, IfNoneMatch=None, IfMatch=None, **_):
        if IfMatch:
            self._find(Bucket, Key, IfMatch)
        if IfNoneMatch and Key in self.buckets[Bucket]:
            raise refusal("PreconditionFailed")
        source, digest = io.BytesIO(Body) if isinstance(Body, bytes) else Body, hashlib.md5()
        path = self._folder and self._folder / str(next(self._numbers))
        with path.open("wb") if path else io.BytesIO() as copy:
            while chunk := source.read(2**20):
                copy.write(chunk)
                digest.update(chunk)
            size, content = copy.tell(), path or copy.getvalue()
        now = datetime.now(UTC).replace(microsecond=0)
        self.buckets[Bucket][Key] = Object(content, f'"{digest.hexdigest()}"', size, now, Metadata or {})
        self.after_change(Bucket, Key)
        for rule in self._rules:
            wanted = rule["EventPattern"]["detail"]
            if [Bucket] == wanted["bucket"]["name"] and Key.startswith(wanted["object"]["key"][0]["prefix"]):
                event = {"time": now.isoformat(), "detail": {"bucket": {"name": Bucket}, "object": {"key": Key}}}
                self._sqs.send_message(rule["Targets"][0]["Arn"], json.dumps(event))

    def head_object(self, Bucket, Key):
        one = self._find(Bucket, Key)
        return {"ETag": one.etag, "ContentLength": one.size, "LastModified": one.modified, "Metadata": one.metadata}

    def get_object(self, Bucket, Key, IfMatch=None):
        one = self._find(Bucket, Key, IfMatch)
        if one.kind == "GLACIER":
            raise refusal("InvalidObjectState")
        return {"Body": StreamingBody(one.open(), one.size)}

    def delete_object(self, Bucket, Key, IfMatch=None):
        if IfMatch:
            self._find(Bucket, Key, IfMatch)
        self.buckets[Bucket].pop(Key, None)
        self.after_change(Bucket, Key)

    def list_objects_v2(self, Bucket, Prefix, StartAfter=None, MaxKeys=None, **_):
        """Without `StartAfter` or `MaxKeys` it stands for a paginator, and gives all."""
        objects, most = self.buckets[Bucket], MaxKeys or (1000 if StartAfter else 10**9)
        onward = objects.irange(max(Prefix, f"{StartAfter or ''}\0"))
        keys = list(islice(takewhile(lambda key: key.startswith(Prefix), onward), most + 1))
        contents = [
            {"Key": key, "ETag": one.etag, "Size": one.size, "LastModified": one.modified, "StorageClass": one.kind}
            for key in keys[:most]
            for one in [objects[key]]
        ]
        return {"Contents": contents, "IsTruncated": len(keys) > most}

    def create_multipart_upload(self, **_):
        self.uploads[upload_id := str(next(self._numbers))] = {}
        return {"UploadId": upload_id}

    def upload_part(self, UploadId, PartNumber, Body, **_):
        if UploadId not in self.uploads:
            raise refusal("NoSuchUpload")
        self.uploads[UploadId][PartNumber] = Body
        return {"ETag": hashlib.md5(Body).hexdigest()}

    def complete_multipart_upload(self, Bucket, Key, UploadId, MultipartUpload):
        parts = self.uploads.pop(UploadId)
        self.put_object(Bucket, Key, b"".join(parts[part["PartNumber"]] for part in MultipartUpload["Parts"]))

    def generate_presigned_url(self, _operation, where, seconds):
        signed = {"X-Amz-Signature": time.time() + seconds, "once": where.get("IfNoneMatch", "")}
        return str(httpx.URL(URL, params={"bucket": where["Bucket"], "key": where["Key"], **signed}))

    def generate_presigned_post(self, bucket, key, _fields, _conditions, _seconds):
        return {"url": URL, "fields": {"Bucket": bucket, "Key": key}}

    def answer(self, request):
        query = request.url.params
        where = {"Bucket": query["bucket"], "Key": query["key"]}
        if time.time() > float(query["X-Amz-Signature"]):
            return httpx.Response(403)
        try:
            if request.method == "GET":
                return httpx.Response(200, content=self._find(*where.values()).read())
            self.put_object(**where, Body=request.content, IfNoneMatch=query["once"])
        except ClientError:
            return httpx.Response(403 if request.method == "GET" else 412)
        return httpx.Response(200)

    def _find(self, bucket, key, etag=None):
        if key not in self.buckets[bucket]:
            raise refusal("NoSuchKey")
        if etag not in (None, self.buckets[bucket][key].etag):
            raise refusal("PreconditionFailed")
        return self.buckets[bucket][key]
