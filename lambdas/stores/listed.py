"""The index that lists each owner's jobs and batches."""

from collections.abc import Iterator
from typing import NamedTuple

from lambdas.stores.table import Table, id_in
from pagefleet.cloud.names import BY_OWNER_INDEX

_PAGE_SIZE = 250


class Listed(NamedTuple):
    """The index holds keys alone, so that counting a page does not write to it."""

    position: str
    id: str


def newest_first(table: Table, listed_for: str, before: str | None) -> Iterator[Listed]:
    items = table.query(
        "listed_for = :owner AND listed_at < :before",
        {":owner": listed_for, ":before": before or "~"},
        IndexName=BY_OWNER_INDEX,
        ScanIndexForward=False,
        PaginationConfig={"PageSize": _PAGE_SIZE},
    )
    return (Listed(item["listed_at"], id_in(item)) for item in items)
