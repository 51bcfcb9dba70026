"""Accents that a wrong tokenizer damages are recovered, or else flagged."""

import pytest

from devstack.simulation.vllm import div, write_vocabulary
from pagefleet.ocr.engines.served.accents import Vocabulary, as_misdecoded
from tests.served.conftest import codes

pytestmark = pytest.mark.anyio
TEXT = "La città è già «là», CAFÉ» § 3 – Čačak, Łódź, doğru, più"


def test_our_model_of_the_damage_matches_a_byte_level_decoder():
    # The right side is what decoders.ByteLevel of the tokenizers package, 0.22.2, gave.
    assert as_misdecoded("à è č ć – É» ń ő") == "\ufffd \ufffd \r \x07 – \u027b ń ő"


@pytest.mark.parametrize("max_tokens", [0, 20])
async def test_accents_are_recovered_from_token_ids(server, read, tmp_path, caplog, max_tokens):
    server.script, server.bad_tokenizer, server.tokens_per_chunk = lambda seen: div(TEXT), True, 500
    page = await read(model={"weights": str(write_vocabulary(tmp_path))}, max_tokens=max_tokens, max_continuations=20)
    assert (page.status, codes(page), page.text) == ("suspect", ["damaged_prompt"], TEXT)
    assert page.diagnostics["accents_repaired"] == sum("\xa0" < character <= "\u0143" for character in TEXT)
    assert "It also garbles the prompt, which cannot be repaired" in caplog.text


@pytest.mark.parametrize(("text", "character"), [("città", "U+FFFD"), ("Ilić", "U+0007"), ("tačno", "U+000D")])
async def test_without_the_vocabulary_the_page_is_flagged_with_a_trace(server, read, text, character):
    server.script, server.bad_tokenizer = lambda seen: div(f"<p>{text}</p>"), True
    page = await read()
    assert (page.status, codes(page)) == ("suspect", ["damaged_characters", "damaged_prompt"])
    assert page.diagnostics["unreadable_trace"][0]["character"] == character


async def test_a_correct_tokenizer_logs_no_warning_and_a_real_u_fffd_is_kept(server, read, tmp_path, caplog):
    server.script = lambda seen: div(f"{TEXT} \ufffd")
    page = await read(model={"weights": str(write_vocabulary(tmp_path))})
    assert (page.text, codes(page)) == (f"{TEXT} \ufffd", ["damaged_characters"])
    assert "accents_repaired" not in page.diagnostics
    assert "tokenizer" not in caplog.text


def test_a_vocabulary_that_disagrees_with_the_served_text_repairs_nothing():
    vocabulary = Vocabulary({1: "c", 2: "i", 3: "à"})
    assert vocabulary.repair("ci\ufffd", [1, 2, 3]) == ["c", "i", "à"]
    assert vocabulary.repair("si\ufffd", [1, 2, 3]) is None
    assert vocabulary.repair("ci\ufffd", [1, 2, 4]) is None
