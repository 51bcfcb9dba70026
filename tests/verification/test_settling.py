"""Which later readings may clear a disagreement."""

import pytest

from pagefleet.config import parse_config
from pagefleet.ocr.verify.check import check_again, check_fully
from pagefleet.results.merge import better_reading, options_for_redo
from pagefleet.schemas.options import Options
from pagefleet.schemas.reasons import Disagreement, Reason
from pagefleet.schemas.results import Settings, Verification
from tests.support.results import block, page_of
from tests.verification.conftest import LINES, TRUE
from tests.verification.test_comparison import BODY, PAGE, line, paragraph


@pytest.mark.parametrize(("number", "is_settled"), [("4,250", True), ("<math>4,750</math>", False)])
def test_a_crop_does_not_settle_a_number_by_writing_it_as_maths(number, is_settled):
    first, again = (block(f"<p>{TRUE.replace('4,250', one)}</p>", bbox=BODY) for one in ("4,750", number))
    check = check_again(check_fully(paragraph(), PAGE, [first]), PAGE, {0: again})
    assert (bool(check.settled), bool(check.findings)) == (is_settled, not is_settled)


@pytest.mark.parametrize(("header", "is_settled"), [("Docket 4812", True), ("Docket", False)])
def test_a_crop_does_not_settle_a_header_by_leaving_the_number_out(header, is_settled):
    first, again = (block(f"<p>{one}</p>", "PageHeader", (90, 40, 400, 80)) for one in ("Docket 4817", header))
    lines = [line("Docket 4812", 50, height=20), *paragraph()]
    check = check_again(check_fully(lines, PAGE, [first, block(f"<p>{TRUE}</p>", bbox=BODY)]), PAGE, {0: again})
    assert check.blocks[0].text == (header if is_settled else "Docket 4817")


def disputed(coverage):
    page = page_of(block(TRUE.replace(LINES[3], "")), status="suspect")
    missing = Disagreement(place=BODY, model_text="", second_text=LINES[3])
    page.reasons = [Reason(code="text_missing", message="It is missing.", disagreements=[missing])]
    page.verification = Verification(mode="full", coverage=coverage)
    return page


@pytest.mark.parametrize(("coverage", "status"), [(1, "ok"), (0.6, "suspect")])
def test_the_second_reader_does_not_replace_text_that_it_could_not_judge(coverage, status):
    used = Settings(model="p", engine="paddle", formats=[])
    assert better_reading(disputed(coverage), page_of(block(TRUE), model="p"), used).status == status


@pytest.mark.parametrize(("coverage", "status"), [(0.98, "ok"), (0.1, "suspect")])
def test_a_full_check_that_could_judge_little_clears_nothing(coverage, status):
    again = page_of(block(TRUE.replace(LINES[3], "")), verification=Verification(mode="full", coverage=coverage))
    assert better_reading(disputed(1), again, Settings(model="m", engine="surya", formats=[])).status == status


def test_the_second_reader_does_not_decide_a_disputed_number_by_filling_in_a_line():
    page = disputed(1)
    number = Disagreement(place=BODY, model_text="4,750", second_text="4,250")
    page.reasons.append(Reason(code="number_differs", message="It differs.", disagreements=[number]))
    used = Settings(model="p", engine="paddle", formats=[])
    assert better_reading(page, page_of(block(TRUE), model="p"), used).status == "suspect"


@pytest.mark.parametrize("model", [None, "p", "s"])
def test_a_redo_keeps_the_verify_that_was_asked_for_a_fallback(model):
    config = parse_config({"models": {"p": {"engine": "paddle", "fallback": "s"}, "s": {"engine": "surya"}}})
    for asked in ("full", None):
        earlier = config.settings_for(Options(model="p", verify=asked))
        assert options_for_redo(Options(model=model), earlier).verify == asked
