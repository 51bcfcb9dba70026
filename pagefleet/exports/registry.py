"""The writer of each export format. To add a format:

1. Write a module beside this one with a `Writer` function. `plain.py` has the smallest examples. A writer that needs
   the source file must parse it only in the sandbox, through `SandboxedDocument.export`, as `searchable` does.
2. Add the function to `WRITERS` below.
3. Give the format's file name and content type in `pagefleet/schemas/formats.py`, and say there whether it needs the
   source file. The command line, the config and the API all take their list of formats from that file.
4. Describe it in docs/exports.md, and regenerate docs/openapi.json.
"""

from collections.abc import Callable
from pathlib import Path

from pagefleet.exports.alto import write_alto
from pagefleet.exports.chunks import write_chunks
from pagefleet.exports.figures import write_figures
from pagefleet.exports.hocr import write_hocr
from pagefleet.exports.inputs import ExportInput
from pagefleet.exports.pdfa import write_pdfa
from pagefleet.exports.plain import write_markdown, write_text
from pagefleet.exports.review import write_review
from pagefleet.exports.searchable import write_searchable
from pagefleet.exports.tables import write_tables
from pagefleet.schemas.reasons import Reason

Writer = Callable[[ExportInput, Path], Reason | None]
"""Writes the export to a path, one page at a time. It may return a note on what the export lacks."""

# In the order of writing. document.json is not here: it records how these went, so it is always written, and last.
WRITERS: dict[str, Writer] = {
    "txt": write_text,
    "figures": write_figures,  # Before the Markdown, which links the figures that were written.
    "md": write_markdown,
    "chunks": write_chunks,
    "csv": write_tables,
    "hocr": write_hocr,
    "alto": write_alto,
    "pdf": write_searchable,
    "html": write_review,
    "pdfa": write_pdfa,
}
