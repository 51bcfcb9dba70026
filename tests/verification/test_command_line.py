"""Verification as a user of `pagefleet ocr --server` meets it."""

import json
import re

import pytest

from devstack.harness.commands import pagefleet
from devstack.simulation.vllm import MODEL
from tests.verification.conftest import LINES, PAGE, TRUE, row_of, surya_reply

WRONG = TRUE.replace("4,250", "4,750")
# surya's engine would load torch in every run.
CONFIG = f'[models.m]\nengine = "chandra"\nweights = "{MODEL}"\nctx = 18432\n'


@pytest.fixture
def ocr(server, tmp_path):
    (tmp_path / "a.png").write_bytes(PAGE)

    def ocr(*arguments, config=""):
        (tmp_path / "c.toml").write_text(CONFIG + config)
        options = ["--server", server.url, "--config", "c.toml", "--model", "m", *arguments]
        status = pagefleet("ocr", "a.png", *options, cwd=tmp_path).returncode
        return status, json.loads((tmp_path / "results/a.png/document.json").read_text())["pages"][0]

    return ocr


def test_explain_shows_both_readings_and_an_unverified_reading_does_not_clear_them(ocr, server, tmp_path):
    server.script = lambda seen: surya_reply(WRONG)
    status, page = ocr()
    assert (status, page["verification"]) == (3, {"mode": "full", "coverage": 1})
    told = pagefleet("explain", "results/a.png", cwd=tmp_path).stdout
    assert re.search(r"number_differs at pixels .*\n +The model: +4,750\n +The second reader: 4,250\n", told)
    again = ["redo", "results/a.png", "--verify", "off", "--server", server.url, "--config", "c.toml"]
    assert (pagefleet(*again, cwd=tmp_path).returncode, server.kinds.count("page")) == (3, 3)


def test_a_disputed_page_goes_to_the_fallback_model(ocr, server):
    server.script = lambda seen: surya_reply(TRUE.replace(LINES[3], ""))
    status, page = ocr(config='fallback = "p"\n[models.p]\nengine = "paddle"\n')
    assert (status, page["model"]) == (0, "p")
    assert LINES[3] in page["text"]


def test_work_is_read_again_only_if_it_was_verified_less_than_is_asked(ocr, server):
    server.script = lambda seen: surya_reply(TRUE)
    requests = []
    for mode in ("off", "auto", "quick", "off"):
        page = ocr("--verify", mode)[1]
        requests.append(len(server.seen))
    assert (requests, page["verification"]["mode"]) == ([1, 2, 2, 2], "full")


def test_hocr_and_alto_have_the_aligned_word_boxes(ocr, server, tmp_path):
    server.script = lambda seen: surya_reply(TRUE)
    left, top, right, bottom = box = ocr("--format", "hocr,alto")[1]["blocks"][0]["lines"][2]["words"][6]
    assert row_of(box) == 2
    hocr, alto = (next((tmp_path / "results/a.png").glob(name)).read_text() for name in ("*.hocr", "*.xml"))
    assert re.search(f"bbox {left} {top} {right} {bottom}[^>]*>4,250<", hocr)
    [word] = re.findall('<String [^>]*CONTENT="4,250"[^>]*>', alto)
    assert f'HPOS="{left}" VPOS="{top}"' in word
