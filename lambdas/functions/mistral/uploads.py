"""`/v1/files`, and the file that a call's `document` stands for. No URL is ever fetched."""

import base64
import io
import re
import uuid
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, unquote, unquote_to_bytes

from pydantic import BaseModel
from python_multipart import create_form_parser
from python_multipart.multipart import Field, File

from lambdas.functions.mistral.requests import Document
from lambdas.model.objects import S3Object, mistral_files_prefix
from lambdas.services import Services
from pagefleet.cloud.names import MISTRAL_FILES
from pagefleet.errors import PagefleetError

# Lambda takes a request of 6 MB, in which the file is base64.
MOST_BYTES = 4_500_000
_LONGEST_NAME_BYTES = 600  # S3 keeps 2 KB of metadata.
_MOST_HOURS = 168
_FILE_ID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NO_SUCH_FILE = "not_found", "This key has no such file. It may have been deleted, or have expired."


@dataclass(frozen=True)
class SentFile:
    name: str
    content: bytes

    def __post_init__(self) -> None:
        if len(self.content) > MOST_BYTES:
            message = f"A file may have {MOST_BYTES:,} bytes here. Send a larger one to /v1/jobs of the main API."
            raise PagefleetError("too_large", message)


class FileView(BaseModel):
    id: str
    object: Literal["file"] = "file"
    bytes: int
    created_at: int
    filename: str
    purpose: Literal["ocr"] = "ocr"
    sample_type: Literal["ocr_input"] = "ocr_input"
    source: Literal["upload"] = "upload"
    deleted: bool = False


class SignedUrl(BaseModel):
    url: str


class Uploads:
    """One API key's uploads. A hash of its name is in each S3 key, so another key's file is simply not found."""

    def __init__(self, services: Services, owner: str) -> None:
        self._files, self._prefix = services.files, mistral_files_prefix(owner)

    def add(self, file: SentFile) -> FileView:
        file_id = str(uuid.uuid4())
        name = file.name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
        self._files.put_work(self._prefix + file_id, file.content, name=quote(name))
        return self.view(file_id)

    def view(self, file_id: str) -> FileView:
        stored = self._find(file_id)
        name = unquote(stored.metadata.get("name", ""))
        return FileView(id=file_id, bytes=stored.size, created_at=int(stored.modified_at), filename=name)

    def signed_url(self, file_id: str, hours: str) -> SignedUrl:
        if not (re.fullmatch("[0-9]{1,3}", hours) and 1 <= int(hours) <= _MOST_HOURS):
            raise PagefleetError("invalid_request", f"`expiry` is in hours, from 1 to {_MOST_HOURS}.")
        return SignedUrl(url=self._files.work_url(self._find(file_id).key, 3600 * int(hours)))

    def delete(self, file_id: str) -> FileView:
        view = self.view(file_id)
        self._files.delete_work(self._prefix + file_id)
        return view.model_copy(update={"deleted": True})

    def file_of(self, document: Document) -> SentFile:
        url, name = document.url or "", document.document_name
        if url[:5].lower() == "data:":
            return SentFile(name or "document", _decode(url))
        signed = re.search(f"{MISTRAL_FILES}[0-9a-f]{{32}}/({_FILE_ID})", unquote(url[:4096]))
        if document.file_id is None and signed is None:
            message = "`document` has a URL, and none is fetched. Send a data URL, or upload the file to /v1/files."
            raise PagefleetError("invalid_request", message)
        view = self.view(signed[1] if signed else document.file_id or "")
        if (content := self._files.get_work(self._prefix + view.id, MOST_BYTES)) is None:
            raise PagefleetError(*_NO_SUCH_FILE)
        return SentFile(name or view.filename, content)

    def _find(self, file_id: str) -> S3Object:
        is_an_id = re.fullmatch(_FILE_ID, file_id)
        if is_an_id and (stored := self._files.look_up(self._files.work_bucket, self._prefix + file_id)):
            return stored
        raise PagefleetError(*_NO_SUCH_FILE)


def parse_upload(content_type: str, body: bytes) -> SentFile:
    fields: list[Field] = []
    files: list[File] = []
    try:
        if not content_type.lower().startswith("multipart/form-data"):
            raise ValueError
        in_memory = {"MAX_MEMORY_FILE_SIZE": len(body)}
        parser = create_form_parser({"Content-Type": content_type.encode()}, fields.append, files.append, in_memory)
        parser.write(body)
        parser.finalize()
        (file,) = files
        assert isinstance(file.file_object, io.BytesIO)
    except ValueError:
        raise PagefleetError("invalid_request", "Send a multipart form with one `file`, and `purpose=ocr`.") from None
    for field in fields:
        if (field.field_name, field.value) not in ((b"purpose", b"ocr"), (b"visibility", b"workspace")):
            name = (field.field_name or b"").decode(errors="replace")[:40]
            raise PagefleetError("invalid_request", f"This `{name}` is not supported. Send `file`, and `purpose=ocr`.")
    return SentFile((file.file_name or b"document").decode(errors="replace"), file.file_object.getvalue())


def _decode(data_url: str) -> bytes:
    label, comma, data = data_url.partition(",")
    try:
        if not (comma and label.lower().endswith(";base64")):
            raise ValueError
        # As people make it: wrapped, without its padding, or in the alphabet for URLs.
        letters = b"".join(unquote_to_bytes(data).split()).rstrip(b"=")
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), b"-_", validate=True)
    except ValueError:
        raise PagefleetError("invalid_request", "The data URL must be like data:application/pdf;base64,...") from None
