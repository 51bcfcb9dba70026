"""`pagefleet batch download`: the batch's report, and the folder for each result that the report lists."""

from collections.abc import Iterator
from itertools import count, islice, takewhile
from pathlib import Path

from pagefleet.client.operator import Operator
from pagefleet.cloud.names import BATCH_REPORT
from pagefleet.errors import ApiError
from pagefleet.exports.report import JSON, REPORT_FILES
from pagefleet.exports.report.records import FileRecord
from pagefleet.schemas.metadata import composed

# An S3 key may have parts that a path would drop, or follow out of its folder.
_ESCAPED_PARTS = {"": "%", ".": "%2E", "..": "%2E%2E"}


def download_report(client: Operator, batch_id: str, out: Path) -> Path:
    """Returns the path of its JSON."""
    batch, folder = client.batch(batch_id), out / BATCH_REPORT
    if batch.report is None:
        message = f"The batch is {batch.status}, and has no report that lists its files. Wait for it, or run it again."
        raise ApiError("not_finished", message)
    folder.mkdir(parents=True, exist_ok=True)
    for name in REPORT_FILES:
        client.save(batch.report[name], folder / name)
    return folder / JSON


def result_folders(report: Path, out: Path) -> Iterator[tuple[str, str, Path]]:
    """The name, the job and the folder of each file that has a result."""
    taken: set[str] = set()
    with report.open("rb") as lines:
        # After two lines of header, each file has a line. A report may be too large to parse whole.
        for line in takewhile(lambda line: line.startswith(b"{"), islice(lines, 2, None)):
            record = FileRecord.model_validate_json(line.rstrip(b",\n"))
            if record.job_id and record.result:
                path = "/".join(_ESCAPED_PARTS.get(part, part) for part in record.name.split("/"))
                # Some file systems ignore case, and how an accent is written.
                spellings = (f"{path}~{number}" if number > 1 else path for number in count(1))
                free = next(one for one in spellings if composed(one).casefold() not in taken)
                taken.add(composed(free).casefold())
                yield record.name, record.job_id, out / free
