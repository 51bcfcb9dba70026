"""surya 2.5's and LightOnOCR's flags and requests, on a tiny checkpoint with tokens of several characters."""

import json

import pytest

from devstack.harness.commands import pagefleet
from devstack.harness.real_vllm.server import checkpoint_with, serving
from devstack.samples.files import encode, text_page
from devstack.samples.replies import compact, grounded
from pagefleet.config import parse_config
from pagefleet.ocr.engines import lighton, surya

SENTENCE = "La città è pronta, and the appeal is upheld."
REPLIES = {
    surya.adapter().page_prompt.text: compact(f"<p>{SENTENCE}</p>", "40 30 1000 900")
    + compact('<table><tr><th data-cs="2" data-kind="parent">Sum<th data-kind="ghost"><tr><td>7<td>8</table>'),
    lighton.adapter().page_prompt.text: grounded(SENTENCE, "40 30 1000 900")
    + grounded('<table><tr><th colspan="2">Sum</th></tr><tr><td>7</td><td>8</td></tr></table>'),
}
PIECES = ["<|Text|>", "<|0|>", "<|1000|>", "<|40|>", "<|900|>", "<p>", "<td>", "<tr>", " cit", "tà", " è", " appeal"]
PIECES += ["eld.<", "</table>"]  # The first runs into the next tag, as some of surya 2.5's do.


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return checkpoint_with(REPLIES, tmp_path_factory.mktemp("models") / "surya-ocr-2.5", PIECES)


@pytest.mark.parametrize("engine", ["surya", "lighton"])
def test_it_boots_and_a_continued_page_equals_a_whole_one(weights, tmp_path, engine):
    config = parse_config({"models": {"m": {"engine": engine, "weights": str(weights)}}})
    (tmp_path / "page.png").write_bytes(encode(text_page(SENTENCE, SENTENCE, SENTENCE)))

    def read(*flags):
        options = ["--model", engine, "--server", server.url, "--verify", "off", "--out", out := f"out{len(flags)}"]
        done = pagefleet("ocr", "page.png", *options, *flags, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / out / "page.png/document.json").read_text())["pages"][0]

    with serving(config.model_named("m"), tmp_path) as server:
        whole, continued = read(), read("--max-tokens", 13, "--max-continuations", 20)
    assert (whole["status"], whole["text"]) == ("ok", f"{SENTENCE}\n\nSum\n7\t8")
    assert 'colspan="2"' in whole["blocks"][1]["html"]
    assert [block["html"] for block in continued["blocks"]] == [block["html"] for block in whole["blocks"]]
    assert len(continued["diagnostics"]["model_attempts"]) > 5
