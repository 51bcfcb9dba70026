"""Where a report's rows link to: a page in its result's own files, and the same page in `pagefleet review`."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote, urlencode, urlsplit

from pagefleet.exports.report.records import FlaggedPage
from pagefleet.schemas.formats import FILE_NAMES

REVIEW_PORT = 8642
"""Where `pagefleet review` listens by default."""
# The formats that a browser shows, best first, each with its way of naming a page.
_FRAGMENTS = {"html": "#page-{}", "pdf": "#page={}", "txt": "", "json": ""}


def review_link(page: FlaggedPage) -> str:
    """The app knows a folder by its URL, and finds a deployment's job by its name."""
    is_local = (page.result or "").startswith("file:")
    where = {"document": page.result} if is_local else {"file": page.name}
    return f"http://127.0.0.1:{REVIEW_PORT}/#{urlencode({**where, 'page': page.page})}"


def result_link(page: FlaggedPage, report_folder: str, formats: Sequence[str]) -> str | None:
    """It is relative, so it still works after the report and the results are copied together.

    `formats` are those of a batch. A folder on this machine is looked into instead.
    """
    result, report = (_url(folder) for folder in (page.result or "", report_folder))
    if not page.result or urlsplit(result)[:2] != urlsplit(report)[:2]:
        return None
    path = urlsplit(result).path
    if result.startswith("file:"):
        folder = Path(unquote(path, errors="surrogateescape"))
        formats = [name for name in _FRAGMENTS if (folder / FILE_NAMES[name]).is_file()]
    best = next((name for name in _FRAGMENTS if name in formats), "json")
    relative = posixpath.relpath(f"{path}/{FILE_NAMES[best]}", urlsplit(report).path)
    return relative + _FRAGMENTS[best].format(page.page)


def _url(folder: str) -> str:
    """An s3:// address holds its key as it is, and a file:// one is already quoted."""
    return "s3://" + quote(folder.removeprefix("s3://")) if folder.startswith("s3://") else folder
