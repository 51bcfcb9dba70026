"""Builders of page and document results for tests, and their exports."""

import tempfile
from functools import partial
from pathlib import Path

from pagefleet import Block, PageResult, Reason
from pagefleet.config import Limits, load_config
from pagefleet.documents.sandboxed import open_sandboxed
from pagefleet.exports.writing import write_exports
from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.results.spool import temporary_spool
from pagefleet.schemas.options import Options
from pagefleet.text.markup import html_to_text


def block(html, label="Text", bbox=(100, 100, 700, 200), **more):
    return Block(label=label, bbox=bbox, text=html_to_text(html), html=html, **more)


def page_of(*blocks, number=1, status="ok", code="why", **more):
    reasons = [] if status in ("ok", "blank") else [Reason(code=code, message="Something is amiss.")]
    fields = {"model": "m", "width": 800, "height": 600, "reasons": reasons, **more}
    text = "\n\n".join(one.text for one in blocks if one.text)
    return PageResult(page=number, status=status, text=text, blocks=list(blocks), **fields)


def result_of(*pages, name="scan.pdf", **options):
    return assemble(DocumentFacts("id", name, None, load_config(None).settings_for(Options(**options))), pages)


def exported(document, source=b"", password=None):
    """Each file's content by its name, in the order in which they were written."""
    with tempfile.TemporaryDirectory() as name, temporary_spool() as pages:
        folder = Path(name)
        (folder / "source").write_bytes(source)
        for page in document.pages:
            pages.add(page)
        written = write_exports(document, pages, partial(open_sandboxed, folder / "source", Limits(), password), folder)
        return {name: (folder / name).read_bytes() for name in written}


def store(document, folder, source=b""):
    """Writes the result's files into a new folder."""
    for name, content in exported(document, source).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
