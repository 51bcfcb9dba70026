"""The export formats and their file names. `pagefleet.exports` writes them."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

RESULT_FILE = "document.json"
JOURNAL_FILE = ".unfinished.jsonl"
"""Holds the finished pages of a local run, in the result folder, so that an interrupted run can resume."""
FILE_LIST_PREFIX = ".unfinished-run-"
"""Begins the name of a run's list of its files, in the output folder."""
DEFAULT_FORMATS = ("json", "txt", "md")
TABLES, FIGURES = "tables/", "figures/"
FOLDERS = (TABLES, FIGURES)
"""The formats that have a folder with any number of files. Each file's name starts with `page-`."""
# In the order of writing: document.json comes last, so that its presence means that the result is complete.
FILE_NAMES = {
    "txt": "document.txt",
    "figures": FIGURES,
    "md": "document.md",
    "chunks": "document.chunks.jsonl",
    "csv": TABLES,
    "hocr": "document.hocr",
    "alto": "document.alto.xml",
    "pdf": "document.pdf",
    "html": "document.html",
    "pdfa": "document.pdfa.pdf",
    "json": RESULT_FILE,
}
SINGLE_FILES = [name for name in FILE_NAMES.values() if name not in FOLDERS]
SEARCHABLE_FILES = FILE_NAMES["pdf"], FILE_NAMES["pdfa"]
"""They show the source's pages, and so can stand in for it."""
NEED_THE_SOURCE = {"pdf", "html", "figures", "pdfa"}
_CONTENT_TYPES = {
    ".txt": "text/plain; charset=utf-8",
    ".md": "text/markdown; charset=utf-8",
    ".csv": "text/csv; charset=utf-8",
    ".hocr": "text/vnd.hocr+html; charset=utf-8",
    ".xml": "application/xml",
    ".pdf": "application/pdf",
    ".html": "text/html; charset=utf-8",
    ".json": "application/json",
    ".jsonl": "application/x-ndjson",
    ".png": "image/png",
}


def table_name(page: int, number: int) -> str:
    return f"{TABLES}page-{page:04}-{number}.csv"


def figure_name(page: int, number: int) -> str:
    return f"{FIGURES}page-{page:04}-{number}.png"


def is_in_a_folder(name: str) -> bool:
    """Whether this is the name of a table or of a figure."""
    stem = "page-[0-9]{4,9}-[0-9]{1,9}"
    return bool(re.fullmatch(rf"{TABLES}{stem}\.csv|{FIGURES}{stem}\.png", name))


def files_of(format_name: str, files: Iterable[str]) -> list[str]:
    """Those of a result's files that belong to a format."""
    own = FILE_NAMES[format_name]
    return [name for name in files if (name.startswith(own) if own in FOLDERS else name == own)]


def content_type(name: str) -> str:
    return _CONTENT_TYPES[PurePosixPath(name).suffix]
