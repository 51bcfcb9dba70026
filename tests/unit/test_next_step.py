"""A job's state machine, row by row as docs/architecture.md draws it."""

import re

import pytest

from devstack.samples.files import CHECKOUT
from lambdas.model.job import Job, Step, next_step
from pagefleet import Reason, Settings

REASON = Reason(code="cancelled", message="Cancelled.")
OPENED = {"status": "running", "pages_total": 3}


@pytest.mark.parametrize(
    ("fields", "step"),
    [
        ({"status": "awaiting_upload"}, Step.AWAIT_UPLOAD),
        ({"status": "queued"}, Step.SPLIT),
        (OPENED | {"counts": {"ok": 2}}, Step.SPLIT),
        (OPENED | {"split_done": True, "counts": {"ok": 2}}, Step.READ_PAGES),
        (OPENED | {"split_done": True, "counts": {"ok": 2, "failed": 1}}, Step.ASSEMBLE),
        (OPENED | {"counts": {"ok": 3}}, Step.ASSEMBLE),
        (OPENED | {"copy_of": "earlier"}, Step.ASSEMBLE),
        (OPENED | {"split_done": True, "stop_reason": REASON}, Step.ASSEMBLE),
        ({"status": "awaiting_upload", "stop_reason": REASON}, Step.ASSEMBLE),
        ({"status": "queued", "error": REASON}, Step.ASSEMBLE),
        ({"status": "failed", "error": REASON, "event_due_since": "2026"}, Step.NOTIFY),
        ({"status": "complete"}, Step.DONE),
        ({"status": "complete", "event_due_since": "2026", "deleted_at": 1}, Step.ERASE),
        ({"status": "awaiting_upload", "deleted_at": 1}, Step.ERASE),
    ],
)
def test_the_next_step(fields, step):
    settings = Settings(model="ocr", engine="surya", formats=[])
    assert next_step(Job(id="a", owner="a", name="a", settings=settings, **fields)) is step


def test_the_diagram_has_exactly_the_steps():
    diagram = (CHECKOUT / "docs/architecture.md").read_text().split("stateDiagram-v2")[1].partition("```")[0]
    assert set(re.findall(r"--> (\w+)", diagram)) == {step.name for step in Step}
