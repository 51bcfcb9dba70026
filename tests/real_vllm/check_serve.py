"""`pagefleet serve` starts the real vLLM, which then asks for its key."""

import httpx
import psutil

from devstack.harness.commands import pagefleet, result_in, running
from devstack.harness.real_vllm.server import ENVIRONMENT, PATH
from devstack.samples.files import encode, text_page

KEY = "sk-Never5hown"
CONFIG = f"""
[models.granite]
engine = "granite"
weights = "{ENVIRONMENT / "granite"}"
vllm_flags = ["--dtype=float32", "--skip-mm-profiling"]
fleet = {{ pages_per_worker = 1 }}
"""


def test_only_the_right_key_reads_a_page_and_nothing_outlives_the_command(tmp_path):
    (tmp_path / "cpu.toml").write_text(CONFIG)
    (tmp_path / "a.png").write_bytes(encode(text_page("The appeal is upheld", size=(1000, 250))))
    env = {"PATH": PATH, "VLLM_API_KEY": KEY}
    with running("serve", "--config", "cpu.toml", "--port", 0, cwd=tmp_path, env=env) as server:
        log = ""
        while "The server is ready" not in log:
            line = server.stderr.readline()
            assert line, log
            log += line
        url, processes = server.stdout.readline().strip(), psutil.Process(server.pid).children(recursive=True)
        try:
            # The fake vLLM answers in the same way.
            refusal = httpx.get(f"{url}/models", trust_env=False)
            assert (refusal.status_code, refusal.json()) == (401, {"error": "Unauthorized"})
            command = ("ocr", "a.png", "--model", "granite", "--server", url, "--verify", "off")
            wrong = pagefleet(*command, cwd=tmp_path, env={"PAGEFLEET_SERVER_API_KEY": "wrong"})
            assert (wrong.returncode, "refused the key" in wrong.stderr) == (2, True)
            pagefleet(*command, cwd=tmp_path, env={"PAGEFLEET_SERVER_API_KEY": KEY})
        finally:
            server.terminate()
            log += server.communicate(timeout=60)[1]
    assert "The appeal is upheld" in result_in(tmp_path / "results/a.png")["pages"][0]["text"]
    assert (server.returncode, KEY in log, "If the model reads badly" in log) == (0, False, False)
    alive = psutil.wait_procs(processes, timeout=30)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
