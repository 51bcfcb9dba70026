"""A PDF/A must look like its source, be searchable, and pass veraPDF."""

import io
import json
import zlib
from functools import cache

import pikepdf
import pytest
from pikepdf import Array, Dictionary, Name
from PIL import Image, ImageCms

from devstack.harness.verapdf import VERAPDF, broken_rules
from devstack.samples.files import CORPUS, difference, edit_pdf, encode, encrypted, pdf, text_page, typed
from pagefleet.documents.render import render
from pagefleet.text.languages import language_of
from tests.exports.test_searchable import by_pdfium
from tests.support.results import block, exported, page_of, result_of

TEXT = "The court has heard both of the parties, and finds that the appeal is well founded in law."
PAGE = text_page("The court has heard", "both of the parties")
COLOUR = Image.merge("RGB", (PAGE, PAGE, PAGE.point(lambda shade: shade // 2)))


def changed(change, image=PAGE):
    """A scan, after `change` was given the PDF, its page and its image."""
    return edit_pdf(pdf(image), lambda file: change(file, file.pages[0], *file.pages[0].Resources.XObject.values()))


def with_entries(**entries):
    return changed(lambda file, page, scan: [scan.__setattr__(key, value) for key, value in entries.items()])


def with_profile(profile, channels=3):
    def change(file, page, scan):
        scan.ColorSpace = Array([Name.ICCBased, file.make_stream(profile, N=channels)])

    return changed(change, COLOUR)


def with_jpx(**options):
    return changed(lambda file, page, scan: scan.write(encode(PAGE, "JPEG2000", **options), filter=Name.JPXDecode))


def with_content(before, after=b""):
    return changed(lambda file, page, scan: (page.contents_add(before, prepend=True), page.contents_add(after)))


def in_a_form(file, page, scan):
    page.Resources = Dictionary(XObject=Dictionary(Form=file.make_indirect(page.as_form_xobject())))
    page.Resources.XObject.Form.write(page.Contents.read_bytes())
    page.Contents = file.make_stream(b"0.9 0 0 0.9 5 5 cm /Form Do")


def with_soft_mask(file, page, scan):
    shape = {"Width": 2, "Height": 1, "BitsPerComponent": 8, "ColorSpace": Name.DeviceGray, "Interpolate": False}
    scan.SMask = file.make_stream(zlib.compress(b"\xff\x80"), Subtype=Name.Image, Filter=Name.FlateDecode, **shape)


def with_lzw(file, page, scan):
    tiff = encode(PAGE, "TIFF", compression="tiff_lzw", strip_size=2**30)
    tags = Image.open(io.BytesIO(tiff)).tag_v2
    scan.write(tiff[tags[273][0] :][: tags[279][0]], filter=Name.LZWDecode)


def with_extras(file, page, scan):
    file.Root.OpenAction = Dictionary(S=Name.JavaScript, JS="app.alert(1)")
    file.attachments["a.txt"] = b"attached"
    page.Annots = [Dictionary(Subtype=Name.Link, Rect=[0, 0, 9, 9], Border=[0, 0, 0])]


def in_a_hidden_layer(file, page, scan):
    scan.OC = layer = file.make_indirect(Dictionary(Type=Name.OCG, Name="Hidden"))
    file.Root.OCProperties = Dictionary(OCGs=[layer], D=Dictionary(OFF=[layer]))


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
COPIED = {
    "grey": pdf(PAGE),
    "fax": encode(PAGE.convert("1"), "PDF"),
    "palette": encode(COLOUR.convert("P"), "PDF"),
    "interpolated": with_entries(Interpolate=True, Intent=Name.Unknown),
    "calibrated": with_entries(ColorSpace=[Name.CalGray, Dictionary(WhitePoint=[0.95, 1, 1.08], Gamma=2.2)]),
    "profile": with_profile(SRGB),
    "jpx": with_jpx(),
    "lzw": changed(with_lzw),
    "soft mask": changed(with_soft_mask),
    "form": changed(in_a_form),
    "rotated": changed(lambda file, page, scan: page.rotate(-90, relative=False)),
    "old layer": typed("Old words", b"3 Tr 1 0 0 1 0 -500 cm", pdf(PAGE)),
    "black box": with_content(b"", b" 0 g 30 200 90 40 re f"),
    "unbalanced": with_content(b"Q 0.000000000000000000000000000000000000000001 w ", b" q q odd"),
    "scripts": changed(with_extras),
}
RASTERISED = {
    "born digital": typed(TEXT),
    "stamped": typed("Exhibit A", b"1 0 0 1 0 -500 cm", pdf(PAGE)),
    "cmyk": pdf(COLOUR.convert("CMYK")),
    "broken profile": with_profile(b"no profile"),
    "profile of a device link": with_profile(SRGB[:12] + b"link" + SRGB[16:]),
    "bare codestream": with_jpx(no_jp2=True),
    "deeply nested": with_content(b"q " * 40),
    "huge number": with_content(b"99999999999 w "),
    "huge page": changed(lambda file, page, scan: page.__setattr__("MediaBox", [0, 0, 15_000, 288])),
    "hidden layer": changed(in_a_hidden_layer),
}
IMAGES = {"png": encode(COLOUR), "jpeg": encode(PAGE, "JPEG"), "cmyk jpeg": encode(COLOUR.convert("CMYK"), "JPEG")}
SOURCES = COPIED | RASTERISED | IMAGES


def archived(source, *pages, password=None, name="scan.pdf"):
    document = result_of(*(pages or [page_of(block(TEXT))]), name=name, formats=["pdfa"])
    files = exported(document, source, password)
    assert document.export_errors == {}
    return files["document.pdfa.pdf"], document.export_notes.get("pdfa")


@cache
def archive_of(case):
    return archived(SOURCES[case])


def image_data(content):
    with pikepdf.open(io.BytesIO(content)) as file:
        return {one.read_raw_bytes() for one in file.objects if isinstance(one, pikepdf.Stream) and "/Width" in one}


@pytest.mark.parametrize("case", SOURCES)
def test_it_looks_like_its_source_has_only_the_new_text_and_says_if_it_is_rasterised(case):
    content, note = archive_of(case)
    assert difference(render(SOURCES[case], 100).image, render(content, 100).image) < 2
    assert sorted(by_pdfium(content, "appeal")[0].split()) == sorted(TEXT.split())
    expected = "pages_rasterised" if case in RASTERISED else "parts_left_out" if case == "scripts" else None
    assert (note and note.code) == expected
    if case in COPIED.keys() - {"lzw", "palette"}:  # Those two are compressed anew.
        assert image_data(content) == image_data(SOURCES[case])


def title_and_language(content):
    with pikepdf.open(io.BytesIO(content)) as file:
        metadata = file.open_metadata()
        assert (metadata.pdfa_status, metadata["dc:title"]) == ("2B", file.docinfo.Title)
        assert metadata["dc:language"] == {str(file.Root.Lang)}
        return metadata["dc:title"], str(file.Root.Lang)


def test_the_title_and_the_language_come_from_the_source_the_name_or_the_text():
    def declaring(language):
        def change(file, page, scan):
            file.docinfo.Title, file.Root.Lang = "Año <1> & 2", language

        return changed(change)

    figures = page_of(block("12 34"))
    assert title_and_language(archived(encode(PAGE), name="cajas/año\0.png")[0]) == ("cajas/año\ufffd.png", "en")
    assert title_and_language(archived(declaring("en-GB"))[0]) == ("Año <1> & 2", "en-GB")
    assert title_and_language(archived(declaring("de"))[0])[1] == "en"
    assert title_and_language(archived(declaring("de"), figures)[0])[1] == "de"
    assert title_and_language(archived(declaring("no such"), figures)[0])[1] == "und"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Le tribunal a entendu les parties et juge que la demande est fondée dans une large mesure.", "fr"),
        ("El tribunal ha oído a las partes y considera que el recurso es fundado por los hechos.", "es"),
        ("Das Gericht hat die Parteien gehört und hält die Berufung für begründet, auch in der Sache.", "de"),
        ("Суд выслушал стороны и считает, что жалоба была подана по закону, как это и следует из дела.", "ru"),
        ("裁判所は当事者の意見を聞いた。", "ja"),
        ("法院听取了双方的意见。", "zh"),
        ("Deeds 120 Wills 45 a", None),
        ("", None),
    ],
)
def test_a_language_is_named_only_if_the_text_shows_it(text, language):
    assert language_of(text) == language


def test_a_page_that_was_not_read_is_kept_and_named():
    content, note = archived(encrypted(pdf(PAGE, PAGE)), page_of(block(TEXT), number=2), password="secret")
    assert (len(pikepdf.open(io.BytesIO(content)).pages), note.code) == (2, "pages_without_text")
    assert note.message.startswith("No text was read on pages 1,")
    assert "without a password" in note.message


@pytest.mark.slow
@pytest.mark.skipif(not VERAPDF, reason="needs verapdf")
def test_verapdf_accepts_every_case_and_refuses_an_ordinary_pdf(tmp_path):
    odd = page_of(block("\ufeff\0😀 שלום " + "x" * 20_000), block("far off", bbox=(-(10**12), 0, 10**12, 1)))
    made = {case: archive_of(case)[0] for case in SOURCES} | {"ordinary": pdf(PAGE)}
    made["odd text"] = archived(pdf(PAGE), odd, name="\0<&>😀" * 9000)[0]
    made["no text"] = archived(encrypted(pdf(PAGE, PAGE)), page_of(status="blank"), password="secret")[0]
    made["damaged"] = archived(encode(PAGE)[:400])[0]
    for case, content in made.items():
        (tmp_path / f"{case}.pdf").write_bytes(content)
    broken = broken_rules(tmp_path)
    assert broken.pop("ordinary.pdf")
    assert broken == {f"{case}.pdf": [] for case in made if case != "ordinary"}


@pytest.mark.slow
@pytest.mark.skipif(not VERAPDF or not CORPUS.exists(), reason="needs verapdf and the corpus")
def test_verapdf_accepts_the_real_file_variants(tmp_path):
    manifest = json.loads((CORPUS / "manifest.json").read_text())
    passwords = {entry["path"]: entry.get("password") for entry in manifest}
    paths = sorted(CORPUS.glob("formats/*"))
    for path in paths:
        content, _ = archived(path.read_bytes(), password=passwords[f"formats/{path.name}"])
        (tmp_path / f"{path.name}.pdf").write_bytes(content)
    assert broken_rules(tmp_path) == {f"{path.name}.pdf": [] for path in paths}
