"""Loading a page result that a worker wrote. It comes from someone else's machine, so it is validated first."""

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from lambdas.model.objects import parse_reading_key
from lambdas.services import Services
from pagefleet.schemas.results import PageResult
from pagefleet.schemas.worker import StoredPage

LARGEST_READING = 8 * 2**20


class InvalidReadingError(Exception):
    """What a worker wrote is not a result of the page that it was given."""


def load_reading(services: Services, key: str) -> PageResult | None:
    content = services.files.get_work(key, LARGEST_READING + 1)
    if content is None:
        return None
    if len(content) > LARGEST_READING:
        raise InvalidReadingError(key)
    try:
        stored = StoredPage.model_validate_json(content)
        stored.result.model_dump_json()  # Diagnostics can be nested deeper than they could be written again.
    except (ValidationError, PydanticSerializationError):
        raise InvalidReadingError(key) from None
    if (stored.job_id, stored.result.page) != parse_reading_key(key) or not _is_consistent(stored.result):
        raise InvalidReadingError(key)
    return stored.result


def _is_consistent(result: PageResult) -> bool:
    """A page is read whole, or says why not."""
    if result.review:  # Only a person makes one.
        return False
    if result.flagged:
        return bool(result.reasons) and result.status != "not_read"
    return not result.reasons and bool(result.text) == (result.status == "ok")
