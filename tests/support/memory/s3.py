import hashlib
import io
import json
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import httpx
from botocore.exceptions import ClientError
from botocore.response import StreamingBody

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

    def open(self):
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    def read(self):
        with self.open() as file:
            return file.read()


class S3:
    def __init__(self, rules, sqs, folder=None):
        """With a folder, the objects take none of this process's memory."""
        self.buckets = defaultdict(dict)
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
        return {"Body": StreamingBody(one.open(), one.size)}

    def delete_object(self, Bucket, Key, IfMatch=None):
        if IfMatch:
            self._find(Bucket, Key, IfMatch)
        self.buckets[Bucket].pop(Key, None)
        self.after_change(Bucket, Key)

    def list_objects_v2(self, Bucket, Prefix, StartAfter=None, **_):
        """Without `StartAfter` it stands for a paginator, and gives all."""
        objects = self.buckets[Bucket]
        keys = sorted(key for key in objects if key.startswith(Prefix) and key > (StartAfter or ""))
        shown = [(key, objects[key]) for key in (keys[:1000] if StartAfter else keys)]
        contents = [
            {"Key": key, "ETag": one.etag, "Size": one.size, "LastModified": one.modified} for key, one in shown
        ]
        return {"Contents": contents, "IsTruncated": len(shown) < len(keys)}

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
