"""The examples run against the real LangChain and LlamaIndex, which may reach no other machine."""

import os
import subprocess
import sys

import pytest

from devstack.samples.files import CHECKOUT
from tests.support.results import block, page_of, result_of, store

OFFLINE = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "PYTHONPATH": str(CHECKOUT)}
GUARDED = """
import runpy, sys, devstack.loopback
sys.addaudithook(devstack.loopback.refuse_other_addresses)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.slow
@pytest.mark.parametrize("example", ["langchain_search.py", "llamaindex_search.py"])
def test_the_example_finds_the_passage_and_cites_it(tmp_path, example):
    costs = page_of(block("Costs are paid by the tenant.", bbox=(1, 2, 3, 4)), number=2, status="suspect")
    ruling = result_of(page_of(block("The appeal is upheld.")), costs, name="ruling.pdf", formats=["chunks"])
    will = result_of(page_of(block("I leave my house to my niece.")), name="will.pdf", formats=["chunks"])
    for document in (ruling, will):
        document.job_id = document.name
        store(document, tmp_path / document.name)
    command = [sys.executable, "-c", GUARDED, CHECKOUT / "examples" / example, tmp_path, "Which costs are paid?"]
    done = subprocess.run(command, env=os.environ | OFFLINE, capture_output=True, text=True)
    citation = "ruling.pdf, page 2 at (1, 2, 3, 4) (flagged for review)"
    assert done.stdout == f"Costs are paid by the tenant.\n\nSource: {citation}\n", done.stderr
