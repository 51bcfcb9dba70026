"""A small file that expands hugely is refused with a reason code, and affects no other file."""

import io
import sys
import zlib

import pikepdf
import pytest

from devstack.samples.files import edit_pdf, pdf, text_page
from pagefleet.config import Limits
from pagefleet.documents import sandboxed as sandboxed
from pagefleet.documents.sandboxed import open_sandboxed
from pagefleet.errors import DocumentError, PageError
from pagefleet.ocr.pool import ProcessPool
from tests.support import pool_calls

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a memory limit")
THREE_PAGES = pdf(text_page(), text_page(), text_page())


def inflating(document):
    """Two gigabytes of spaces in three kilobytes."""
    packer = zlib.compressobj(1)
    first = packer.compress(b" " * 2**24) + packer.flush(zlib.Z_FULL_FLUSH)
    more = packer.compress(b" " * 2**24) + packer.flush(zlib.Z_FULL_FLUSH)
    return document.make_stream(zlib.compress(first + more * 127), Filter=[pikepdf.Name.FlateDecode] * 2)


def saved(change):
    return edit_pdf(THREE_PAGES, change, compress_streams=False, stream_decode_level=pikepdf.StreamDecodeLevel.none)


def outcomes(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with open_sandboxed(tmp_path / "file", Limits()) as document:
        for number in range(1, document.page_count + 1):
            try:
                yield len(pikepdf.open(io.BytesIO(document.page_file(number))).pages)
            except PageError as error:
                yield error.code


def test_a_page_whose_content_inflates_fails_alone(tmp_path):
    content = saved(lambda document: setattr(document.pages[1], "Contents", inflating(document)))
    assert len(content) < 100_000
    assert list(outcomes(tmp_path, content)) == [1, "too_large", 1]


def test_a_file_of_such_pages_is_refused_whole(tmp_path):
    def change(document):
        for page in document.pages:
            page.Contents = inflating(document)

    with pytest.raises(DocumentError, match="far more memory or time"):
        list(outcomes(tmp_path, saved(change)))


def test_an_image_of_too_many_pixels_inside_a_pdf_is_refused_without_decoding(tmp_path):
    def change(document):
        (image,) = document.pages[0].Resources.XObject.values()
        image.Width = image.Height = 100_000

    assert list(outcomes(tmp_path, saved(change))) == ["too_large", 1, 1]


def test_a_tree_of_a_billion_pages_is_refused(tmp_path, monkeypatch):
    nodes = [f"{n} 0 obj<</Type/Pages/Kids[{f'{n + 1} 0 R ' * 10}]/Count 1>>endobj" for n in range(2, 11)]
    page = "11 0 obj<</Type/Page/MediaBox[0 0 9 9]>>endobj"
    content = "\n".join(
        ["%PDF-1.4", "1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj", *nodes, page, "trailer<</Root 1 0 R>>"]
    )
    monkeypatch.setattr(sandboxed, "_CPU_SECONDS", 2)
    with pytest.raises(DocumentError) as refusal:
        list(outcomes(tmp_path, content.encode()))
    assert refusal.value.code in ("too_large", "corrupt_file")
    assert list(outcomes(tmp_path, THREE_PAGES)) == [1, 1, 1]


@pytest.mark.anyio
async def test_a_page_that_takes_too_long_to_render_is_too_large():
    async with ProcessPool(1) as pool:
        with pytest.raises(PageError) as refusal:
            await pool.run(pool_calls.exceed_the_cpu_limit, seconds=120)
    assert refusal.value.code == "too_large"
