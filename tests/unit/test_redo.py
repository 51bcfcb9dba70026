import json

import pytest

from pagefleet import Reason
from pagefleet.results import load, merge
from pagefleet.results.spool import temporary_spool
from tests.support.results import block, exported, page_of, result_of


def better_reading(earlier, new):
    return merge.better_reading(earlier, new, result_of().settings)


def reading(status, letters, code="why", **more):
    return page_of(block("a" * letters), status=status, code=code, **more)


@pytest.mark.parametrize(
    ("good", "poor"),
    [
        (("ok", 100), ("truncated", 60)),
        (("ok", 100), ("suspect", 110)),
        (("ok", 100), ("failed", 0)),
        (("ok", 100), ("ok", 30)),
        (("truncated", 90), ("truncated", 80)),
        (("truncated", 100), ("suspect", 0, "no_text")),
        (("truncated", 100), ("suspect", 30)),
        (("suspect", 100), ("truncated", 95)),
        (("ok", 400), ("ok", 300)),
        (("truncated", 3000, "loop"), ("suspect", 3)),
        (("suspect", 0), ("failed", 0)),
        (("blank", 0), ("failed", 0)),
    ],
)
def test_a_worse_reading_never_replaces_a_better_one_and_stays_in_its_diagnostics(good, poor):
    for order in ((good, poor), (poor, good)):
        kept = better_reading(*(reading(*one, diagnostics={"letters": one[1]}) for one in order))
        (other,) = kept.diagnostics["other_readings"]
        assert (kept.status, len(kept.text)) == good[:2]
        assert (other["status"], other["diagnostics"]["letters"]) == poor[:2]


def test_an_unflagged_reading_that_has_lost_most_of_the_text_does_not_win():
    assert better_reading(reading("truncated", 1000), reading("ok", 100)).status == "truncated"


@pytest.mark.parametrize(("status", "code"), [("truncated", "cut_off"), ("suspect", "ink_not_read")])
def test_a_reading_without_boxes_clears_a_flag_for_missing_text_only_with_more_text(status, code):
    for letters, kept in [(100, status), (120, "ok")]:
        assert (
            better_reading(reading(status, 100, code), reading("ok", letters, diagnostics={"boxes": False})).status
            == kept
        )


def test_of_two_failures_the_first_is_kept():
    assert better_reading(reading("failed", 0, "empty_reply"), reading("failed", 0)).reasons[0].code == "empty_reply"


def test_only_hallucinated_and_duplicate_blocks_are_left_out_of_the_comparison():
    invented = block("b" * 900, bbox=(0, 500, 9, 509))
    warning = Reason(code="text_over_no_ink", message="Invented?", places=[invented.bbox])
    for letters, winner in [(100, "ok"), (8, "suspect")]:
        padded = page_of(block("a" * 100), block("a" * 100), invented, status="suspect", reasons=[warning])
        assert better_reading(padded, reading("ok", letters)).status == winner


def test_every_earlier_reading_is_kept_side_by_side():
    kept = better_reading(better_reading(reading("failed", 0), reading("truncated", 50)), reading("ok", 90))
    assert [other["status"] for other in kept.diagnostics["other_readings"]] == ["failed", "truncated"]


@pytest.mark.parametrize("layout", [{}, {"sort_keys": True, "indent": 4}, {"separators": (",", ":")}])
@pytest.mark.parametrize("chunk", [1, 7, 2**20])
def test_a_stored_result_is_opened_however_it_was_laid_out(tmp_path, monkeypatch, layout, chunk):
    monkeypatch.setattr(load, "_CHUNK_CHARACTERS", chunk)
    document = result_of(page_of(block('"pages": [ è')), page_of(number=2, status="failed"))
    document.page_count = 12345
    text = json.dumps(json.loads(exported(document)["document.json"]), **layout)
    (tmp_path / "whole").write_text(text)
    with temporary_spool() as pages:
        assert load.load_result(tmp_path / "whole", pages).model_copy(update={"pages": list(pages)}) == document
    assert load.load_result(tmp_path / "whole").summary == document.summary
    (tmp_path / "cut").write_text(text[:-3])
    with temporary_spool() as pages, pytest.raises(ValueError, match="truncated or invalid"):
        load.load_result(tmp_path / "cut", pages)
