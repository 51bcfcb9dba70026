"""`pagefleet ocr --server`, and `pagefleet explain` on what it wrote."""

from devstack.harness.commands import pagefleet
from devstack.samples.prose import prose
from tests.served.conftest import PAGE
from tests.served.test_budgets import REPLY, by_kind


def test_a_page_cut_off_by_max_tokens(server, tmp_path):
    server.script = lambda seen: REPLY
    (tmp_path / "a.png").write_bytes(PAGE)
    (tmp_path / "c.toml").write_text('[models.court]\nengine = "surya"\nmax_tokens = 200\nverify = "off"\n')
    done = pagefleet(
        "ocr", "a.png", "--server", server.url, "--config", "c.toml", "--max-continuations", "1", cwd=tmp_path
    )
    assert (done.returncode, done.stderr.splitlines()[0]) == (
        3,
        f"Reading on this machine with court through {server.url}",
    )

    explanation = pagefleet("explain", "results/a.png", "--page", "1", cwd=tmp_path).stdout
    assert "2. A continuation was cut off after 200 of at most 200 tokens" in explanation
    assert "max_tokens is 200 (set in [models.court]). This is what cut the reply off." in explanation
    assert "max_continuations is 1 (set by the request)" in explanation
    assert "What to try: read it again with --max-tokens 18432" in explanation
    assert pagefleet("explain", "results/a.png/document.json", cwd=tmp_path).stdout == explanation

    for arguments, message in [(["results/a.png", "--page", "2"], "no page 2"), (["c.toml"], "is not a document.json")]:
        wrong = pagefleet("explain", *arguments, cwd=tmp_path)
        assert (wrong.returncode, message in wrong.stderr) == (2, True)


def test_a_page_cut_off_by_the_servers_context_length(server, tmp_path):
    server.script, server.context_length = by_kind(REPLY, block=prose(3000)), 1200
    (tmp_path / "a.png").write_bytes(PAGE)
    assert pagefleet("ocr", "a.png", "--server", server.url, "--verify", "off", cwd=tmp_path).returncode == 3
    told = pagefleet("explain", "results/a.png", cwd=tmp_path).stdout
    assert "context length is 1,200 tokens (the server's own; ctx is 18,432, the default). This is what cut" in told
    assert "raise ctx in [models.surya]" in told
