"""The export formats and their file names. `pagefleet.exports` writes them."""

import re
from pathlib import PurePosixPath

RESULT_FILE = "document.json"
JOURNAL_FILE = ".unfinished.jsonl"
"""Holds the finished pages of a local run, in the result folder, so that an interrupted run can resume."""
FILE_LIST_PREFIX = ".unfinished-run-"
"""Begins the name of a run's list of its files, in the output folder."""
DEFAULT_FORMATS = ("json", "txt", "md")
TABLES = "tables/"
# In the order of writing: document.json comes last, so that its presence means that the result is complete.
FILE_NAMES = {
    "txt": "document.txt",
    "md": "document.md",
    "csv": TABLES,
    "hocr": "document.hocr",
    "alto": "document.alto.xml",
    "pdf": "document.pdf",
    "html": "document.html",
    "json": RESULT_FILE,
}
SINGLE_FILES = [name for name in FILE_NAMES.values() if name != TABLES]
NEED_THE_SOURCE = {"pdf", "html"}
_CONTENT_TYPES = {
    ".txt": "text/plain; charset=utf-8",
    ".md": "text/markdown; charset=utf-8",
    ".csv": "text/csv; charset=utf-8",
    ".hocr": "text/vnd.hocr+html; charset=utf-8",
    ".xml": "application/xml",
    ".pdf": "application/pdf",
    ".html": "text/html; charset=utf-8",
    ".json": "application/json",
}


def table_name(page: int, number: int) -> str:
    return f"{TABLES}page-{page:04}-{number}.csv"


def is_table(name: str) -> bool:
    return bool(re.fullmatch(rf"{TABLES}page-[0-9]{{4,9}}-[0-9]{{1,9}}\.csv", name))


def content_type(name: str) -> str:
    return _CONTENT_TYPES[PurePosixPath(name).suffix]
