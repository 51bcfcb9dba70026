"""Under any memory limit a file gives the right answer or an out-of-memory error, though decoders tend to hide it."""

import json
import os
import sys
import time
import zlib
from contextlib import ExitStack

import pikepdf
import pytest
from PIL import Image

from devstack.samples.files import edit_pdf, encode, pdf, text_page
from pagefleet.config import Limits
from pagefleet.documents import sandboxed as sandboxed
from pagefleet.documents.lambda_resources import LambdaResources
from pagefleet.documents.sandboxed import open_sandboxed
from pagefleet.errors import PagefleetError
from pagefleet.exports import pdfa
from pagefleet.exports.searchable import overlay_words

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a memory limit")
WORDS = {"page": 1, "size": [100, 100], "rotation": 0, "lines": [[["word", [1, 1, 9, 9]]]], "complete": True}


def resources_with(opener_mb, seconds=600):
    return LambdaResources(opener_mb + 512 - LambdaResources(512, 0).opener_mb, time.monotonic() + seconds)


def with_a_heavy_scan():
    def change(document):
        (image,) = document.pages[0].Resources.XObject.values()
        image.write(zlib.compress(os.urandom(5000 * 5000), 0), filter=pikepdf.Name.FlateDecode)
        image.Width = image.Height = 5000

    return edit_pdf(pdf(text_page()), change)


def gradient():
    return Image.radial_gradient("L").resize((3000, 3000)).convert("RGB")


def page_file(document, _folder):
    return document.page_file(1)


def thumbnail(document, _folder):
    return document.thumbnail(1, 0, 900, 25)


def searchable(document, folder):
    (folder / "words").write_text(json.dumps(WORDS) + "\n")
    damaged = document.export("The PDF", overlay_words, folder / "words", folder / "out.pdf", "/Pagefleet-")
    with pikepdf.open(folder / "out.pdf") as made:
        return damaged, [image.read_raw_bytes() for image in made.pages[0].Resources.get("/XObject", {}).values()]


@pytest.mark.parametrize(
    ("make", "work"),
    [
        (with_a_heavy_scan, page_file),
        (with_a_heavy_scan, searchable),
        (lambda: encode(gradient(), "PDF", progressive=True, subsampling=0), thumbnail),
        (lambda: encode(gradient(), "JPEG", progressive=True, subsampling=0), thumbnail),
        (lambda: encode(gradient(), "TIFF", compression="tiff_lzw", strip_size=2**30), searchable),
    ],
    ids=["a page of a PDF", "a searchable PDF", "a PDF's thumbnail", "a JPEG's thumbnail", "a searchable TIFF"],
)
def test_the_answer_is_right_or_names_the_setting(tmp_path, make, work):
    def outcome(resources):
        sandboxed._opener.end()
        try:
            with open_sandboxed(tmp_path / "file", Limits(), None, resources) as document:
                return "right" if work(document, tmp_path) == right else "wrong"
        except PagefleetError as error:
            return "refused" if "more memory than lambda_memory_mb" in error.message else error.message

    (tmp_path / "file").write_bytes(make())
    with open_sandboxed(tmp_path / "file", Limits()) as document:
        right = work(document, tmp_path)
    assert {outcome(resources_with(megabytes)) for megabytes in (55, 70, 85, 110, 292)} == {"refused", "right"}


@pytest.mark.parametrize(("export", "more"), [(overlay_words, ()), (pdfa.build, ("Title", "en"))], ids=["pdf", "pdfa"])
def test_a_pdf_is_made_of_scans_that_do_not_fit_in_memory_together(tmp_path, export, more):
    """Each page has invisible text, so both exports have to look at a copy of it."""

    def change(document):
        for page in document.pages:
            (image,) = page.Resources.XObject.values()
            image.write(image.read_raw_bytes() + bytes(4 * 2**20), filter=image.Filter)
            font = pikepdf.Dictionary(Type=pikepdf.Name.Font, Subtype=pikepdf.Name.Type1, BaseFont=pikepdf.Name.Courier)
            page.Resources.Font = pikepdf.Dictionary(Old=font)
            page.contents_add(b" BT /Old 2 Tf 3 Tr 5 5 Td (old) Tj ET")

    (tmp_path / "file").write_bytes(edit_pdf(pdf(*[text_page("Print", size=(200, 100))] * 50), change))
    (tmp_path / "words").write_text("")
    sandboxed._opener.end()
    with open_sandboxed(tmp_path / "file", Limits(), None, resources_with(170)) as document:
        document.export("The PDF", export, tmp_path / "words", tmp_path / "out.pdf", "/Pagefleet-", *more)
    with pikepdf.open(tmp_path / "out.pdf") as made:
        sizes = [int(image.Length) for page in made.pages for image in page.Resources.XObject.values()]
    assert len(sizes) == 50
    assert min(sizes) > 4 * 2**20


def test_what_earlier_files_hold_does_not_count_against_a_page(tmp_path):
    (tmp_path / "file").write_bytes(with_a_heavy_scan())
    with ExitStack() as stack:
        resources = resources_with(230)
        documents = [
            stack.enter_context(open_sandboxed(tmp_path / "file", Limits(), None, resources)) for _ in range(8)
        ]
        assert len({len(document.page_file(1)) for document in documents}) == 1


def test_a_file_is_given_up_when_the_functions_time_is_over(tmp_path):
    (tmp_path / "file").write_bytes(pdf(text_page()))
    sandboxed._opener.end()
    with pytest.raises(PagefleetError, match=r"0\.29 of a core that lambda_memory_mb \(512\)"):
        sandboxed.SandboxedDocument(tmp_path / "file", Limits(), None, resources_with(292, seconds=0))
