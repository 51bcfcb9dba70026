"""Seeded sequences of local commands, with a model that cuts pages off, dies or is killed.

After every command: no page's text is lost or worse, no correction or export is lost, no page is read twice with the
same settings, and none counts as read by a model that has not read it. SEQUENCE_SEEDS sets how many sequences run.
"""

import os
import random
from dataclasses import dataclass, field

import pytest

from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.page_ranges import select_pages
from tests.support.scripted_runs import Commands, scan

PAGES, COMMANDS = 4, 25
FORMATS = ["txt", "md", "hocr", "alto"]
SEEDS = range(int(os.environ.get("SEQUENCE_SEEDS", "6")))


@dataclass
class Sequence:
    """It keeps its own account of what the model has returned, and shares no code with the merge."""

    run: Commands
    chance: random.Random
    pages: dict = field(default_factory=dict)
    files: set = field(default_factory=set)
    reviews: dict = field(default_factory=dict)
    """By page: the text of its correction, or None if it was accepted."""
    read: set = field(default_factory=set)
    """The model, budget, verification and page of each reading that did not fail."""
    longest: dict = field(default_factory=dict)
    redone: set = field(default_factory=set)

    def step(self):
        """A redo that is killed keeps nothing, so only `ocr` is killed."""
        kind = self.chance.choice(["ocr"] * 6 + ["redo", "redo", "export", "correct", "accept"] * bool(self.pages))
        fates = self.chance.choice([["ok"], ["dead"], ["ok", "cut", "disputed"], ["ok", "ok", "cut", "dead"]])
        fates = fates + ["killed"] * (kind == "ocr" and self.chance.random() < 0.25)
        self.run.model.fate = lambda *_: self.chance.choice(fates)
        self.run.model.returned.clear()
        status = getattr(self, kind)()
        for settings, page in self.run.model.returned:
            self.read.add((settings.model, settings.max_tokens, settings.verify != "off", page.page))
            self.longest[page.page] = max(self.longest.get(page.page, 0), len(page.text))
        if (self.run.result_folder / "document.json").exists():
            self.check(is_written=kind == "ocr" and status in (0, 3))

    def formats(self):
        return f" --format {','.join(self.chance.sample(FORMATS, 2))}"

    def ocr(self):
        model, budget = self.chance.choice("ab"), self.chance.choice([100, 100, 200])
        verified, force = self.chance.random() < 0.7, self.chance.random() < 0.2
        pages = self.chance.choice([None, None, "1", "2-3", "3-"])
        line = f"ocr a.pdf --model {model} --max-tokens {budget} --verify {'auto' if verified else 'off'}"
        status, asked = self.run(line + self.formats() + " --force" * force + f" --pages {pages}" * bool(pages))
        wanted = set(select_pages(pages, PAGES))
        known = {one[3] for one in self.read if one[:2] == (model, budget) and one[2] >= verified} - (
            wanted if force else set()
        )
        asked = {number for _, number in asked}
        assert asked <= wanted - known, "a page was read twice"
        # A redo settles a page that a run had failed on.
        assert status is None or wanted - known - self.redone <= asked, "a page was taken as read"
        return status

    def redo(self):
        number = self.chance.randint(1, PAGES)
        pages = self.chance.choice(["", f" --pages {number}"])
        status, asked = self.run(f"redo results --model {self.chance.choice('ab')} --max-tokens 200{pages}")
        self.redone |= {one for _, one in asked if self.pages.get(one, {}).get("machine_status") == "failed"}
        return status

    def export(self):
        return self.run("export results" + self.formats())[0]

    def correct(self):
        number, text = self.chance.choice(sorted(self.pages)), f"Typed {self.chance.random()}"
        where = "--block 1" if self.pages[number]["blocks"] else "--add"
        assert self.run(f"correct results/a.pdf --page {number} {where} --text '{text}'")[0] == 0
        self.reviews[number] = text

    def accept(self):
        if read := [number for number, page in self.pages.items() if page["text"]]:
            number = self.chance.choice(read)
            assert self.run(f"accept results/a.pdf --page {number}")[0] == 0
            self.reviews.setdefault(number, None)

    def check(self, *, is_written):
        result = self.run.result
        pages = {page["page"]: with_machine_reading(page) for page in result["pages"]}
        for number, before in self.pages.items():
            assert number in pages, "a page was lost"
            assert len(pages[number]["machine_text"]) >= len(before["machine_text"]), "a page was made worse"
            if before["is_disputed"] and not pages[number]["is_disputed"]:
                assert pages[number]["is_verified"], "a disputed page was cleared without verification"
        if is_written:
            assert {number: len(pages[number]["machine_text"]) for number in self.longest} == self.longest
        for number, text in self.reviews.items():
            assert (pages[number]["status"], bool(pages[number].get("review"))) == ("ok", True), "a review was lost"
            assert text is None or text in pages[number]["text"], "a correction was lost"
        assert self.files <= set(result["files"]) == set(self.run.files()) - {".unfinished.jsonl"}, "an export was lost"
        for name in {FILE_NAMES["txt"], FILE_NAMES["md"]} & set(result["files"]):
            exported = (self.run.result_folder / name).read_text()
            assert all(page["text"].strip() in exported for page in pages.values()), "an export is out of date"
        assert all(len(page["diagnostics"].get("other_readings", [])) <= 5 for page in pages.values())
        self.pages, self.files = pages, set(result["files"])


def with_machine_reading(page):
    review = page.get("review")
    machine = review.get("later_reading") or review["reading"] if review else page
    return page | {
        "machine_text": machine["text"],
        "machine_status": machine["status"],
        "is_disputed": any(reason["code"] == "number_differs" for reason in machine["reasons"]),
        "is_verified": machine["verification"] is not None,
    }


def run_sequence(folder, monkeypatch, seed):
    folder.mkdir(exist_ok=True)
    (folder / "a.pdf").write_bytes(scan(PAGES))
    sequence = Sequence(Commands(folder, monkeypatch), random.Random(seed))
    for _ in range(COMMANDS):
        sequence.step()


@pytest.mark.parametrize("seed", SEEDS)
def test_no_sequence_of_commands_makes_a_result_worse(tmp_path, monkeypatch, seed):
    run_sequence(tmp_path, monkeypatch, seed)


@pytest.mark.parametrize(
    ("safeguard", "without", "noticed"),
    [
        ("choosing._may_be_forced", lambda *_: True, "made worse|without verification"),
        ("merge._keep_own_settings", lambda *_: None, "read twice|taken as read"),
    ],
)
def test_the_sequences_notice_a_missing_safeguard(tmp_path, monkeypatch, safeguard, without, noticed):
    monkeypatch.setattr(f"pagefleet.results.{safeguard}", without)
    with pytest.raises(AssertionError, match=noticed):
        [run_sequence(tmp_path / str(seed), monkeypatch, seed) for seed in range(10)]
