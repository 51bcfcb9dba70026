"""Writing a result's files. Each is written a page at a time to bound memory, and a failure affects no other file."""

import math
import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from pagefleet.documents.lambda_resources import LambdaResources
from pagefleet.errors import PagefleetError
from pagefleet.exports.inputs import ExportInput, SourceOpener
from pagefleet.exports.plain import write_json
from pagefleet.exports.registry import WRITERS
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.formats import FILE_NAMES, RESULT_FILE, files_of
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult


def write_exports(
    document: DocumentResult,
    pages: PageSpool,
    open_source: SourceOpener,
    folder: Path,
    only: list[str] | None = None,
    resources: LambdaResources | None = None,
) -> list[str]:
    """Writes into an empty folder, records the files and the failures in `document`, and returns the names written.

    `only` names formats to add to a result whose text is unchanged. The result keeps the files that it already has.
    After a Lambda's deadline the remaining exports fail, but document.txt and document.json are still written.
    """
    if only is None:
        # Figures are still listed only if no page was read again. They stay, in case the scan is gone.
        document.files, document.export_errors, document.export_notes = files_of("figures", document.files), {}, {}
    document.settings.formats = [name for name in FILE_NAMES if name in (*document.settings.formats, *(only or ()))]
    # An empty text file beside a failed document would look like a success.
    wanted = (document.settings.formats if only is None else only) if document.pages and not document.error else []
    if "figures" in wanted and FILE_NAMES["md"] in document.files:  # It gains the links to them.
        wanted = [*wanted, "md"]
    with ExitStack() as stack:
        export = ExportInput(document, pages, cache(lambda: stack.enter_context(open_source())), resources)
        written = [file for name in WRITERS if name in wanted for file in _write_one(name, export, folder)]
    document.files = [*dict.fromkeys(file for file in document.files if file != RESULT_FILE), RESULT_FILE]
    write_json(export, folder / RESULT_FILE)
    return [*written, RESULT_FILE]


def _write_one(name: str, export: ExportInput, folder: Path) -> list[str]:
    document, path = export.document, folder / FILE_NAMES[name]
    try:
        with export.pages.until(export.resources.stop_at if export.resources and name != "txt" else math.inf):
            note = WRITERS[name](export, path)
    except Exception as error:  # noqa: BLE001 - the text must reach document.json whatever an export does
        if path.is_file():
            path.unlink()  # It may have filled the disk.
        shutil.rmtree(path, ignore_errors=True)
        if not files_of(name, document.files):
            document.export_errors[name] = _failure_reason(name, error, export.resources)
        return []
    document.export_errors.pop(name, None)
    document.export_notes.pop(name, None)
    document.export_notes |= {name: note} if note else {}
    written = [file.relative_to(folder).as_posix() for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    document.files = [*document.files, *written]  # A later export may link to them.
    return written


def _failure_reason(name: str, error: Exception, resources: LambdaResources | None) -> Reason:
    if isinstance(error, PagefleetError):
        return error.reason
    if resources and isinstance(error, TimeoutError):
        return Reason(code="export_failed", message=f"The {name} file {resources.out_of_time} No text is lost.")
    cause = error.strerror if isinstance(error, OSError) else type(error).__name__
    return Reason(code="export_failed", message=f"The {name} file could not be written ({cause}). No text is lost.")
