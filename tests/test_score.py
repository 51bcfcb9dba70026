"""`pagefleet score`: the metrics, transcriptions as people save and name them, and the comparison."""

import hashlib
import json
import unicodedata

import lxml.html
import pytest

from devstack.harness.commands import pagefleet
from devstack.samples.files import encode, text_page
from pagefleet.cli.score import run
from pagefleet.errors import UsageError
from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.schemas.reasons import Reason
from pagefleet.score.metrics import Errors, normalised
from tests.support.results import block, page_of, result_of

TEXT = "L’été, the appeal is upheld and the order set aside"
PAGES = ["The appeal is upheld in part", "Costs follow the event here", "Leave to appeal is refused"]


def page(text, number=1, **more):
    return page_of(block(text), number=number, **more)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def store(tmp_path):
    def store(folder, name, *pages, **fields):
        pages = [page(one, n) if isinstance(one, str) else one for n, one in enumerate(pages, 1)]
        facts = {"sha256": hashlib.sha256(name.encode()).hexdigest(), "page_count": len(pages)}
        document = result_of(*pages, name=name).model_copy(update=facts | fields)
        (tmp_path / folder / name).mkdir(parents=True)
        (tmp_path / folder / name / "document.json").write_text(document.model_dump_json())

    return store


@pytest.fixture
def truth(tmp_path):
    def truth(name, content):
        (path := tmp_path / "truth" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    return truth


@pytest.fixture
def scores(tmp_path, capsys):
    def scores(*folders, prices=()):
        run([tmp_path / one for one in folders or ["r"]], tmp_path / "truth", tmp_path / "s.html", list(prices), True)
        printed, scores.notes = capsys.readouterr()
        return [json.loads(line) for line in printed.splitlines()]

    return scores


def errors_by_page(figures):
    return {one["page"]: one["character_errors"] for one in figures["by_page"]}


@pytest.mark.parametrize(
    ("true", "read", "errors"),
    [
        ("one two three", "one too three", Errors(1, 13, 1, 3, 1)),
        ("one two three", "three one two", Errors(11, 13, 2, 3, 0)),
        ("città è", "citta È", Errors(2, 7, 2, 2, 2)),
        ("1,000.50", "1.000.50", Errors(1, 8, 1, 1, 1)),
        ("well-known", "wellknown", Errors(1, 10, 1, 1, 1)),
        ("owes -5", "owes 5", Errors(1, 6, 2, 1, 2)),
        ("one two", "", Errors(7, 7, 2, 2, 2)),
        ("", "one", Errors(3, 0, 1, 0, 1)),
    ],
)
def test_errors_are_edit_distances(true, read, errors):
    assert Errors.between(*normalised(true, read)) == errors


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("the ap-\r\npeal", "the appeal"),
        ("the ap¬\npeal is up\xadheld", "the ap- peal is upheld"),
        ("a well-\nknown un-\nre-\nported case", "a well-known unreported case"),
        ("1914-\n18", "1914-18"),
        ("“It’s ﬁne” — so…", '"It\'s fine"--so...'),
        ("word—\nword", "word - word"),
        ("« Oui ! »\xa0dit-il ; ( enfin )", '"Oui!" dit-il; (enfin)'),
        ("a\tb\n\n  c\u200b", "a b c"),
        ("日本語の\n文章", "日本語の文章"),
    ],
)
def test_what_transcribers_disagree_on_is_no_error(one, other):
    assert len({*normalised(one, other), *normalised(other, one)}) == 1


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        b"\xfe\xff" + TEXT.encode("utf-16-be"),
        unicodedata.normalize("NFD", TEXT),
        TEXT.replace(" ", " \r\n") + "\r\n\x1a",
        TEXT.replace(" ", "\r") + "\f",
    ],
)
def test_a_transcription_scores_the_same_however_it_was_saved(store, truth, scores, content):
    store("r", "a.png", TEXT.replace("order", "older"))
    truth("a.txt", content)
    (figures,) = scores()
    assert (figures["cer"], figures["wer"]) == (1 / len(TEXT), 0.1)
    assert figures["by_page"][0]["differences"] == [{"truth": "order", "reading": "older"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("read", "error"), [("", 0), ("Invented", 1)])
def test_an_empty_transcription_is_a_blank_page(store, truth, scores, encoding, read, error):
    store("r", "a.png", read)
    truth("a.txt", "".encode(encoding))
    assert [(one["cer"], one["character_errors"]) for one in scores()] == [(error, len(read))]


@pytest.mark.parametrize(
    "name",
    [
        *("2024/Café.1.txt", "2024/Café.1.pdf.txt", "2024/CAFE\u0301.1.TXT", "Café.1.gt.txt", "Café.1.txt.txt"),
        *("mine/2024/Café.1.txt", "2024/Café.1.pdf/document.txt", "Café.1.page1.txt", "Café.1 - Page 001.txt"),
    ],
)
def test_a_transcription_is_found_under_the_names_that_people_give_it(store, truth, scores, name):
    store("r", "2024/Café.1.pdf", TEXT)
    store("r", "2024/Café.1.txt", error=Reason(code="unsupported_type", message="It is text."), page_count=None)
    truth(name, TEXT)
    for other in ("2023/Café.1.txt", "Café.1.docx", "._Café.1.txt"):
        truth(other, "Something else")
    assert [(one["pages"], one["cer"]) for one in scores()] == [(1, 0)]
    assert ("2023/Café.1.txt" in scores.notes, ".docx" in scores.notes, "._" in scores.notes) == (True, True, False)


@pytest.mark.parametrize("text", ["\f".join(PAGES), "\f".join(PAGES) + "\f\n", "\n".join(PAGES)])
@pytest.mark.parametrize("lost", [1, 2, 3])
@pytest.mark.parametrize("kept", [0, 2])
def test_a_documents_transcription_is_divided_into_its_pages(store, truth, scores, text, lost, kept):
    readings = [" ".join(one.split()[:kept]) if n == lost else one for n, one in enumerate(PAGES, 1)]
    store("r", "a.pdf", *readings)
    truth("a.txt", text)
    assert errors_by_page(scores()[0]) == {1: 0, 2: 0, 3: 0} | {lost: len(PAGES[lost - 1]) - len(readings[lost - 1])}


def test_only_the_pages_that_were_both_read_and_transcribed_count(store, truth, scores):
    store("r", "a.pdf", page(PAGES[0], 1), page(PAGES[2], 3), page_count=9)
    truth("a_p3.txt", PAGES[2] + ".")
    truth("a_p7.txt", "Never read")
    assert errors_by_page(scores()[0]) == {3: 1}
    assert "has no page 7" in scores.notes


def test_a_file_that_failed_counts_as_wholly_wrong(truth, scores, tmp_path):
    facts = DocumentFacts("id", "a.pdf", None, result_of().settings, error=Reason(code="corrupt_file", message="No."))
    (tmp_path / "r").mkdir()
    (tmp_path / "r/document.json").write_text(assemble(facts, []).model_dump_json())
    truth("a.txt", TEXT)
    assert [(one["cer"], one["bad_pages_flagged"]) for one in scores()] == [(1, 1)]


@pytest.mark.parametrize(("true", "errors"), [("Body", 0), ("Title Body", 0), ("Body 12", 0), ("Title Body 13", 1)])
def test_a_header_or_footer_counts_only_if_it_was_transcribed(store, truth, scores, true, errors):
    store("r", "a.png", page_of(block("Title", "PageHeader"), block("Body"), block("12", "PageFooter")))
    truth("a.txt", true)
    assert scores()[0]["character_errors"] == errors


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"long.txt": "one\ftwo"}, "has 2 pages between form feeds, and its scan 3"),
        ({"part.txt": "one"}, "has no page breaks, and 1 of 5 pages were read"),
        ({"twin.txt": "one"}, "could transcribe .*twin.jpg or .*twin.png"),
        ({"long.txt": "one", "long.pdf.txt": "one"}, "both transcribe long.pdf"),
        ({"long.txt": "one", "long.p2.txt": "one"}, "both transcribe long.pdf"),
        ({"long.txt": TEXT.encode("cp1252")}, "long.txt is not UTF-8 text"),
        ({"long.txt": "Решение оставлено в силе".encode("cp1251")}, "long.txt is not UTF-8 text"),
        ({"long.txt": "判決は維持される。　".encode("shift_jis")}, "long.txt is not UTF-8 text"),
        ({"long.txt": b"x" * (32 * 2**20 + 1)}, "more than 32 MB"),
        ({"long.txt": "x " * 100_001}, "more than 100,000 words with no page break"),
        ({"other.txt": "one"}, r"of long.pdf, for example, would be the plain text file .*truth/long.txt"),
        ({}, "is not a folder"),
    ],
)
def test_a_transcription_that_cannot_be_used_is_refused_with_the_cause(store, truth, scores, files, cause):
    store("r", "long.pdf", *PAGES)
    store("r", "part.pdf", TEXT, page_count=5)
    store("r", "twin.jpg", TEXT)
    store("r", "twin.png", TEXT)
    for name, content in files.items():
        truth(name, content)
    with pytest.raises(UsageError, match=cause):
        scores()


@pytest.fixture
def two_models(store, truth):
    def timed(end, **more):
        return {"diagnostics": {"seconds": 10, "finished_at": end, **more}}

    name = "<i>&.pdf"
    truth("<i>&.txt", "\f".join(["abcd efghi"] * 3 + ["&lt;b&gt;".ljust(10, "x"), "only in one"]))
    store(
        "one",
        name,
        page("abcd efghi", 1, status="suspect", model="first", **timed(110)),
        page("abcd", 2, status="truncated", model="first", **timed(112)),
        page("abcd efghX", 3, model="first", **timed(510)),
        page("&lt;b&gt;xxxxxxx", 4, model="first", **timed(510, worker_id="other")),
        page_count=5,
    )
    texts = ["abcd efghi"] * 3 + ["&amp;lt;b&amp;gt;x", "wrong"]
    store("two", name, *(page(text, n, model="second") for n, text in enumerate(texts, 1)))


@pytest.mark.usefixtures("two_models")
def test_models_are_compared_on_the_pages_that_all_have(scores, tmp_path):
    first, second = scores("one", "two", prices=[3.6, 1])
    assert errors_by_page(first) == {1: 0, 2: 6, 3: 1, 4: 9}
    assert (first["cer"], first["unflagged_cer"], second["cer"], second["pages"]) == (16 / 40, 10 / 20, 0, 4)
    assert (first["bad_pages"], first["bad_pages_flagged"], first["flagged_pages"]) == (3, 1, 2)
    # Two pages overlap for 8 s, the pause between two runs does not count, and each worker is paid for.
    assert (first["seconds_per_page"], first["usd_per_1000_pages"]) == (8, 8)
    assert (second["seconds_per_page"], second["usd_per_1000_pages"]) == (None, None)
    assert "Left out, since not every folder has them: <i>&.pdf page 5." in scores.notes

    html = lxml.html.parse(tmp_path / "s.html")
    assert html.xpath("//tr[th='Character error']/td/text()") == ["40.0%", "0.00%"]
    assert (len(html.xpath("//circle")), len(html.xpath("//circle[@class='flagged']"))) == (8, 2)
    assert html.xpath("//details[1]//del/text() | //details[1]//ins/text()") == ["<b>xxxxxxx", "&lt;b&gt;x"]
    assert html.xpath("//i | //b | //script | //link | //*[@src or @href]") == []


@pytest.mark.usefixtures("two_models")
@pytest.mark.parametrize(("prices", "cause"), [([1, 2, 3], "once for each of the 2"), ([float("nan")], "be a price")])
def test_a_wrong_price_is_refused(scores, prices, cause):
    with pytest.raises(UsageError, match=cause):
        scores("one", "two", prices=prices)


def test_single_results_of_one_folder_are_one_run_and_two_models_in_one_folder_are_refused(store, truth, scores):
    for name in "abcdef":
        store("r/one", f"{name}.png", "x" * 9 + ("y" if name < "d" else "x"))
        truth(f"{name}.txt", "x" * 10)
    (figures,) = scores(*(f"r/one/{name}.png" for name in "abcde"), "r/one/f.png/document.json")
    # The number of wrong pages in a draw of six is from one to five, 97% of the time.
    assert (figures["pages"], figures["cer"], figures["cer_interval"]) == (6, 0.05, [1 / 60, 5 / 60])
    store("r/two", "a.png", "x", settings=result_of().settings.model_copy(update={"model": "other"}))
    with pytest.raises(UsageError, match="two models' results for one file"):
        scores("r")


@pytest.mark.slow
def test_the_machines_reading_is_scored_against_a_persons_correction_in_every_folder(store, truth, tmp_path):
    (tmp_path / "a.png").write_bytes(scan := encode(text_page("The appeal is upheld")))
    store("other", "a.png", "The appeal was upheld", sha256=hashlib.sha256(scan).hexdigest())
    pagefleet("ocr", "a.png", cwd=tmp_path)
    pagefleet("correct", "results/a.png", "--page", 1, "--block", 1, "--text", "The appeal is upheld.", cwd=tmp_path)
    printed = pagefleet("score", "results", "other", cwd=tmp_path).stdout.splitlines()
    assert (printed[0].split(), printed[2].split()) == (["paddle", "m"], ["Character", "error", "4.76%", "14.3%"])
    assert '    read "upheld" for "upheld."' in printed

    truth("a.txt", "The appeal is upheld")
    figures = json.loads(pagefleet("score", "results", "--truth", "truth", "--json", cwd=tmp_path).stdout)
    assert (figures["cer"], figures["seconds_per_page"] > 0, (tmp_path / "score.html").exists()) == (0, True, True)
