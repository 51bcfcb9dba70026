"""`pagefleet doctor` on a stack that was deployed a moment ago, in virtual time."""

import time
from types import SimpleNamespace

import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from pagefleet.cli import doctor
from pagefleet.client import transport
from pagefleet.client.operator import Operator
from pagefleet.config import parse_config


@pytest.fixture
def examine(monkeypatch):
    """A function that returns the doctor's output when the upload is noticed only after the given seconds."""
    config = parse_config({"models": {"ocr": {"engine": "surya"}}})
    with open_memory_world(config, None, Workers(more={"text": doctor.KNOWN_TEXT})) as world:

        def examine(seconds):
            noticed_at, said = time.time() + seconds, []

            def sleep(pause):
                (world.run if time.time() > noticed_at else world.clock.shift)(pause)

            def upload(_, form, path):
                world.stack.s3.put_object(**form.fields, Body=path.read_bytes())

            monkeypatch.setattr(doctor, "time", SimpleNamespace(monotonic=time.time, sleep=sleep))
            monkeypatch.setattr(transport, "sync_client", lambda *_: world.http)
            monkeypatch.setattr(transport.Transport, "upload", upload)
            doctor.Doctor(Operator(world.stack.api_url, world.stack.api_key), None, 1800, said.append).examine()
            return said

        yield examine


def test_it_waits_for_a_new_buckets_delayed_events_and_says_so_once(examine):
    said = examine(330)
    assert [line.split()[0] for line in said if not line.startswith("...")] == ["ok"] * 8
    assert sum("A new bucket's events take about five minutes" in line for line in said) == 1


def test_an_upload_that_is_never_noticed_fails_the_queue_check(examine):
    (failure,) = (line for line in examine(86_400) if line.startswith("FAIL"))
    assert failure.split()[1] == "queue"
    assert "sends events to EventBridge" in failure
