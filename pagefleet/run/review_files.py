"""The reviews of a result on this machine. They are in its folder, apart from the files that a run writes."""

import os
from collections.abc import Iterator
from pathlib import Path

from pagefleet.errors import UsageError
from pagefleet.results.load import why_not_a_result
from pagefleet.schemas.reviews import StoredReview

REVIEWS = ".reviews"


def stored_reviews(folder: Path, sha256: str | None) -> Iterator[StoredReview]:
    return map(_load, sorted((folder / REVIEWS).glob(f"{_checked(sha256)}/[0-9]*.json")))


def stored_review(folder: Path, sha256: str | None, number: int) -> StoredReview | None:
    path = folder / REVIEWS / _checked(sha256) / f"{number}.json"
    return _load(path) if path.exists() else None


def store_review(folder: Path, review: StoredReview) -> None:
    path = folder / REVIEWS / _checked(review.sha256) / f"{review.number}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with (draft := path.with_suffix(".part")).open("w", encoding="utf-8") as file:
        file.write(review.model_dump_json())
        file.flush()
        os.fsync(file.fileno())  # A person's work cannot be computed again.
    draft.replace(path)


def _checked(sha256: str | None) -> str:
    """The hash comes from a document.json, which anyone may have written."""
    return sha256 if sha256 and sha256.isalnum() else "unknown"


def _load(path: Path) -> StoredReview:
    try:
        return StoredReview.model_validate_json(path.read_bytes())
    except ValueError as error:
        message = f"The review {path} cannot be opened: {why_not_a_result(error)}. Restore it, or move it away."
        raise UsageError("not_a_result", message) from None
