"""What a dry run says that AWS will bill, beside what the same batch then does."""

import pytest

from benchmarks.aws_meter import metering
from devstack.simulation.stack import open_memory_world
from pagefleet.config import parse_config
from tests.faults.promise import file_of


def world_with(**model):
    model |= {"engine": "surya", "fleet": {"max_workers": 3, "pages_per_worker": 4}}
    return open_memory_world(parse_config({"models": {"ocr": model}, "allowed_sources": ["s3://scans/"]}))


def batch(world, **request):
    world.stack.s3.put_object("scans", "a.tif", file_of(100).content)
    batch_id = world.api("POST", "/v1/batches", json={"source": "s3://scans/", **request})["id"]
    assert world.run(3600, lambda: world.api("GET", f"/v1/batches/{batch_id}")["status"] != "running", step=10)
    return world.api("GET", f"/v1/batches/{batch_id}")


def test_the_estimate_covers_the_pulls_that_the_batch_causes():
    with world_with() as world, metering(world) as meter:
        estimate = batch(world, dry_run=True)["estimate"]
        assert batch(world)["status"] == "complete"
    assert estimate["aws_usd"] == pytest.approx((3 + 2) * 0.90, abs=0.015)
    assert any("5 hosts pull" in one and "$4.50" in one for one in estimate["assumptions"])
    assert len(meter.hosts_that_pulled) in (4, 5)  # One may have pulled it at the deploy.


@pytest.mark.parametrize(
    ("image", "usd"), [("team/worker:7", 0), ("123456789012.dkr.ecr.us-east-1.amazonaws.com/worker:7", 4.5)]
)
def test_only_an_image_in_ecr_costs_its_pulls(image, usd):
    with world_with(image=image) as world:
        assert batch(world, dry_run=True)["estimate"]["aws_usd"] == pytest.approx(usd, abs=0.015)


def test_the_meter_counts_an_event_for_each_object_in_the_documents_bucket_alone():
    with world_with() as world, metering(world) as meter:
        world.stack.s3.put_object("scans", "theirs", b"x")
        world.finish(world.send(3))
    working, results = len(world.stack.s3.buckets[world.stack.work_bucket]), 3
    assert (working, meter.units["S3's events"]) == (7, results)
