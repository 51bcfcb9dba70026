"""S3's checks on presigned requests: signature, expiry, and an upload form's conditions."""

import base64
import hashlib
import hmac
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from werkzeug.wrappers import Request

from devstack.aws.calls import Call, RefusedError, is_form_upload
from devstack.aws.credentials import SECRET


def check_presigned(request: Request, call: Call) -> None:
    if call.service != "s3":
        return
    in_query = "X-Amz-Signature" in request.args or "Signature" in request.args
    if (in_query or is_form_upload(request)) and "Authorization" in request.headers:
        raise RefusedError(400, "InvalidArgument", "Only one auth mechanism allowed")
    try:
        if in_query:
            _check_url(request)
        elif is_form_upload(request):
            _check_form(request)
    except (KeyError, ValueError) as error:
        raise RefusedError(400, "InvalidRequest", f"Incomplete SigV4 request: {error}") from None


def _check_url(request: Request) -> None:
    query = request.args
    names = query["X-Amz-SignedHeaders"]
    pairs = sorted((quote(k, safe=""), quote(v, safe="")) for k, v in query.items(multi=True) if k != "X-Amz-Signature")
    canonical = [
        request.method,
        quote(request.path),
        "&".join(f"{name}={value}" for name, value in pairs),
        "".join(f"{name}:{request.headers.get(name, '')}\n" for name in names.split(";")),
        names,
        "UNSIGNED-PAYLOAD",
    ]
    scope = query["X-Amz-Credential"].partition("/")[2]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    _check_signature(f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{digest}", scope, query["X-Amz-Signature"])
    _check_expiry(datetime.fromisoformat(query["X-Amz-Date"]) + timedelta(seconds=int(query["X-Amz-Expires"])))


def _check_form(request: Request) -> None:
    fields = {name.lower(): value for name, value in request.form.items()}
    _check_signature(fields["policy"], fields["x-amz-credential"].partition("/")[2], fields["x-amz-signature"])
    policy = json.loads(base64.b64decode(fields["policy"]))
    _check_expiry(datetime.fromisoformat(policy["expiration"]))
    fields["bucket"] = request.path.strip("/")
    size = request.files["file"].stream.seek(0, 2)
    for condition in policy["conditions"]:
        match condition:
            case ["content-length-range", least, most]:
                if not least <= size <= most:
                    code = "EntityTooLarge" if size > most else "EntityTooSmall"
                    raise RefusedError(400, code, f"The upload must have {least} to {most} bytes")
            case dict() if all(fields.get(name.lower()) == value for name, value in condition.items()):
                pass
            case _:
                raise RefusedError(403, "AccessDenied", f"Invalid according to Policy: {condition}")


def _check_signature(text: str, scope: str, signature: str) -> None:
    key = f"AWS4{SECRET}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    if key.hex() != signature:
        raise RefusedError(403, "SignatureDoesNotMatch", "The request does not match its signature")


def _check_expiry(expiry: datetime) -> None:
    if datetime.now(UTC) > expiry:
        raise RefusedError(403, "AccessDenied", "Request has expired")
