"""Downloading a job's files, and merging them with the result that the folder may already have."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pagefleet.config import Limits
from pagefleet.errors import DocumentError
from pagefleet.results.load import load_result, why_not_a_result
from pagefleet.results.merge import merge_run
from pagefleet.results.reviews import lay_over
from pagefleet.results.spool import PageSpool, temporary_spool
from pagefleet.run.result_folders import DOWNLOADS, Ready, locked, update_result, write_result
from pagefleet.run.resuming import load_same_bytes
from pagefleet.run.review_files import REVIEWS, stored_reviews
from pagefleet.run.scans import open_scan
from pagefleet.schemas.formats import FILE_NAMES, NEED_THE_SOURCE, RESULT_FILE, SINGLE_FILES, is_in_a_folder
from pagefleet.schemas.results import DocumentResult


def download_into(folder: Path, fetch: Callable[[Path], list[Path]], *, replaces_others: bool = False) -> list[Path]:
    """Returns the paths of the result's files. Raises DocumentError, after all else, if an export is out of date.

    `fetch` saves the job's files in a folder. With `replaces_others`, they replace the result of any other file.
    """
    if not ((folder / RESULT_FILE).exists() or (folder / REVIEWS).exists()):
        return fetch(folder)
    with locked(folder), _empty(folder / DOWNLOADS) as fetched, temporary_spool() as pages, temporary_spool() as theirs:
        fetch(fetched)
        new = load_result(fetched / RESULT_FILE, theirs)
        if (earlier := load_same_bytes(folder, new.sha256, pages)) is None:
            if replaces_others and new.sha256:
                _move_in(new.files, fetched, folder)
            else:
                _replace(new, fetched, folder)
            if lay_over(new, theirs, stored_reviews(folder, new.sha256)):
                new.revision += 1
                write_result(folder, new, theirs, partial(open_scan, folder, new, None, Limits(), None))
                _check_is_up_to_date(new, folder)
            return [folder / name for name in new.files if (folder / name).exists()]
        document = merge_run(earlier, pages, new, theirs)
        changed = document.revision != earlier.revision
        current = _scan_exports(new) if _have_the_same_text(pages, theirs) else []
        # Only the deployment has the scan. Where its text differs, its file is still better than none.
        lacking = [name for name in _scan_exports(new) if not (folder / FILE_NAMES[name]).exists()]
        lacking = [name for name in lacking if name != "figures"]  # They would not match this folder's blocks.
        _move_in(_files_of(new, [*current, *lacking]), fetched, folder)
        ready = Ready(_files_of(new, current), {name: new.export_notes.get(name) for name in current})
        formats = [name for name in new.settings.formats if name not in new.export_errors]
        scan = partial(open_scan, folder, document, None, Limits(), None)
        update_result(folder, document, pages, scan, formats, changed=changed, ready=ready)
    _check_is_up_to_date(document, folder)
    return [folder / name for name in document.files]


def _check_is_up_to_date(document: DocumentResult, folder: Path) -> None:
    if outdated := [name for name in document.export_errors if (folder / FILE_NAMES[name]).exists()]:
        advice = f"Run pagefleet export {folder} --source SCAN."
        message = f"The result is saved, but its {' and '.join(outdated)} could not be brought up to date. {advice}"
        raise DocumentError(document.export_errors[outdated[0]].code, message)


def _replace(new: DocumentResult, fetched: Path, folder: Path) -> None:
    """As with `ocr`, pages give way only to a result of the same source, whose bytes have changed."""
    try:
        stored = load_result(folder / RESULT_FILE)
    except FileNotFoundError:
        stored = None
    except ValueError as error:
        why = f"{folder / RESULT_FILE} cannot be opened: {why_not_a_result(error)}"
        raise DocumentError("write_failed", f"{why}. Move it away, or choose another --out.") from None
    if stored and stored.summary.pages and not stored.error:
        if new.sha256 is None:
            raise DocumentError("write_failed", f"The job never opened its file, so the result in {folder} is kept.")
        if new.sha256 != stored.sha256 and new.source != stored.source:
            raise DocumentError("write_failed", f"Another file's result in {folder} is kept. Choose another --out.")
    _move_in(new.files, fetched, folder)
    for name in set(stored.files if stored else ()) - set(new.files):
        if name in SINGLE_FILES or is_in_a_folder(name):
            (folder / name).unlink(missing_ok=True)


def _scan_exports(document: DocumentResult) -> list[str]:
    return [name for name in NEED_THE_SOURCE if _files_of(document, [name])]


def _files_of(document: DocumentResult, formats: list[str]) -> list[str]:
    return [name for name in document.files if name.startswith(tuple(FILE_NAMES[one] for one in formats))]


def _have_the_same_text(ours: PageSpool, theirs: PageSpool) -> bool:
    shown = {"page", "status", "text", "blocks", "reasons"}
    pairs = zip(ours, theirs, strict=True)
    return ours.numbers == theirs.numbers and all(
        one.model_dump(include=shown) == other.model_dump(include=shown) for one, other in pairs
    )


def _move_in(names: list[str], fetched: Path, folder: Path) -> None:
    """`names` come from the deployment, so they choose only among the files that were fetched."""
    files = {path.relative_to(fetched).as_posix() for path in fetched.rglob("*") if path.is_file()}
    for name in (name for name in names if name in files):
        (folder / name).parent.mkdir(exist_ok=True)
        (fetched / name).replace(folder / name)


@contextmanager
def _empty(folder: Path) -> Iterator[Path]:
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
