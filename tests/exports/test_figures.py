import io

import pytest
from markdown_it import MarkdownIt
from PIL import Image, ImageDraw

from devstack.harness.commands import pagefleet
from devstack.samples.files import edit_pdf, encode, pdf
from pagefleet import Block, DocumentResult
from pagefleet.documents import file_sha256
from pagefleet.exports.pictures import pictures_of
from pagefleet.run.inputs import find_inputs
from tests.support.results import block, exported, page_of, result_of, store

BOX = (200, 100, 500, 300)
RED, BLUE = (255, 0, 0), (0, 0, 255)


def scan():
    """The picture is red, with a blue top left quarter."""
    image = Image.new("RGB", (800, 600), "white")
    ImageDraw.Draw(image).rectangle(BOX, RED)
    ImageDraw.Draw(image).rectangle((200, 100, 350, 200), BLUE)
    return image


def picture(bbox=BOX, **more):
    return Block(**{"label": "Picture", "bbox": bbox, "text": "", "html": "", **more})


def caption(text, top=310, left=200):
    return block(text, "Caption", (left, top, left + 300, top + 20))


def images_in(markdown):
    inline = [child for token in MarkdownIt().parse(markdown) for child in token.children or ()]
    return [
        ("".join(part.content for part in one.children or ()), one.attrs["src"])
        for one in inline
        if one.type == "image"
    ]


def with_rotate(document):
    document.pages[0].Rotate = 90


@pytest.mark.parametrize(
    ("source", "rotation"),
    [
        (encode(scan()), 0),
        (pdf(scan()), 0),
        (encode(scan().rotate(90, expand=True)), 90),
        (edit_pdf(pdf(scan().rotate(90, expand=True)), with_rotate), 0),
    ],
    ids=["image", "pdf", "sideways", "rotated pdf"],
)
def test_a_figure_is_the_upright_picture_and_the_markdown_links_it_by_its_caption(source, rotation):
    text = "Figure 1. A [red](http://x) *box*"
    document = result_of(page_of(picture(), caption(text), rotation=rotation), formats=["md", "figures"])
    files = exported(document, source)
    figure = Image.open(io.BytesIO(files["figures/page-0001-1.png"]))
    assert (figure.size, figure.info) == ((300, 200), {})
    for corner, colour in {(6, 6): BLUE, (293, 6): RED, (6, 193): RED, (293, 193): RED}.items():
        assert figure.getpixel(corner) == pytest.approx(colour, abs=20)
    assert images_in(files["document.md"].decode()) == [(text, "figures/page-0001-1.png")]
    assert (document.markdown, document.export_notes) == (files["document.md"].decode(), {})


def test_a_caption_goes_to_its_own_picture():
    def captions(*blocks):
        return [one.caption for one in pictures_of(page_of(*blocks))]

    left, right, lower = picture((0, 100, 300, 300)), picture((400, 100, 700, 300)), picture((0, 350, 300, 500))
    assert captions(left, right, caption("A", left=0), caption("B", left=400)) == ["A", "B"]
    assert captions(left, right, caption("Both")) == ["Both", "Both"]
    assert captions(left, caption("A", left=0), lower, caption("B", 510, 0)) == ["A", "B"]
    assert captions(picture(), caption("Table 1.", 340), block("x", "Table", (200, 362, 500, 500))) == [""]
    assert captions(picture(description="A  box"), caption("Far", 500)) == ["A box"]


def test_a_picture_without_a_box_is_its_whole_page_and_a_chart_keeps_its_labels():
    pages = page_of(picture(None), picture((700, 500, 900, 900), label="Figure", text="0 10 20"), picture((5, 5, 5, 9)))
    document = result_of(pages, formats=["md", "figures"])
    files = exported(document, encode(scan()))
    assert [Image.open(io.BytesIO(one)).size for name, one in files.items() if ".png" in name] == [
        (800, 600),
        (100, 100),
    ]
    assert "![](figures/page-0001-2.png)\n\n0 10 20" in document.markdown
    assert document.export_notes["figures"].code == "figures_not_placed"


def test_the_markdown_links_no_figure_that_is_missing():
    for source, found in ((b"", "export_errors"), (encode(scan(), "JPEG")[:2000], "export_notes")):
        document = result_of(page_of(block("Text"), picture()), formats=["md", "figures"])
        assert images_in(exported(document, source)["document.md"].decode()) == []
        assert (list(getattr(document, found)), document.files) == (["figures"], ["document.md", "document.json"])
    document = result_of(page_of(block("Text")), formats=["figures"])
    assert (list(exported(document)), document.export_notes["figures"].code) == (["document.json"], "no_figures")


def test_figures_are_added_to_a_stored_result_outlast_its_scan_and_are_never_taken_for_scans(tmp_path):
    (source := tmp_path / "scan.png").write_bytes(encode(scan()))
    document = result_of(page_of(block("Text"), picture()))
    document.source, document.sha256 = source.as_uri(), file_sha256(source)
    folder = store(document, tmp_path / "results/scan.png")
    assert pagefleet("export", str(folder), "--format", "figures", cwd=tmp_path).returncode == 0
    assert images_in((folder / "document.md").read_text()) == [("", "figures/page-0001-1.png")]
    assert [file.name for file in find_inputs([tmp_path], None)] == ["scan.png"]
    source.unlink()
    pagefleet("correct", folder, "--page", 1, "--block", 1, "--text", "Corrected", cwd=tmp_path)
    stored = DocumentResult.model_validate_json((folder / "document.json").read_bytes())
    assert stored.markdown == (folder / "document.md").read_text()
    assert "Corrected" in stored.markdown
    assert (len(images_in(stored.markdown)), (folder / "figures/page-0001-1.png").exists()) == (1, True)
