"""Erasing a document from the files that were uploaded to the Mistral-compatible API."""

import hashlib
import time
from urllib.parse import unquote

from lambdas.model.erasure import Erasure
from lambdas.model.objects import S3Object, mistral_files_prefix
from lambdas.pipeline.common.threads import in_threads
from lambdas.services import Services

_FILES_AT_ONCE = 4  # Each may be in memory whole.


def delete_uploads(services: Services, erasure: Erasure, stop_at: float) -> None:
    files = services.files

    def is_the_document(file: S3Object) -> bool:
        if file.modified_at > erasure.requested_at or (stored := files.look_up(file.bucket, file.key)) is None:
            return False
        content = files.get_work(file.key, file.size) if erasure.sha256 else None
        sha256 = None if content is None else hashlib.sha256(content).hexdigest()
        return erasure.is_of(unquote(stored.metadata.get("name", "")), sha256)

    has_more = True
    while has_more:
        listed, has_more = files.list_source(
            files.work_bucket, mistral_files_prefix(erasure.owner), erasure.cursor or ""
        )
        for file, is_found in zip(listed, in_threads(is_the_document, listed, _FILES_AT_ONCE), strict=True):
            if is_found:
                files.delete_work(file.key)
                erasure.uploads += 1
            erasure.cursor = file.key
        if has_more and time.monotonic() > stop_at:
            return
    erasure.enter("done")
