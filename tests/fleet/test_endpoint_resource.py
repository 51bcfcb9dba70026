"""A RunPod endpoint as CloudFormation sees it: events that repeat, fail or are rolled back."""

import json

import pytest
import stamina

from devstack.aws.custom_resources import send_event
from devstack.runpod.settings import EndpointSettings
from devstack.simulation.world import open_world
from infra.endpoint_settings import endpoint_settings
from pagefleet.cloud.runpod import Management, RunpodError
from pagefleet.schemas.worker import CACHE_VARIABLE
from tests.fleet.conftest import config_with

ECR_IMAGE = "123456789012.dkr.ecr.eu-central-1.amazonaws.com/pagefleet/prod:surya-1"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with open_world(config_with(), tmp_path_factory.mktemp("logs")) as world:
        yield world


@pytest.fixture
def event(world):
    world.runpod.endpoints.clear()
    world.clock.shift(60)

    def event(kind, name="Endpoint", image="registry.test/worker:1", **settings):
        properties = {"Settings": json.dumps(endpoint_settings(config_with(**settings), "ocr", image))}
        answer = send_event(world.function("endpoints"), kind, name, properties)
        assert world.runpod.key not in json.dumps(answer)
        return answer

    return event


def test_it_is_made_once_changed_in_place_and_deleted_twice(world, event):
    created, again = event("Create", data_centers=["EU-RO-1"]), event("Create", data_centers=["EU-RO-1"])
    assert (created["Data"], created["PhysicalResourceId"]) == (again["Data"], again["PhysicalResourceId"])
    live = world.endpoint
    assert (live.id, live.version) == (created["Data"]["Id"], 1)
    assert (live.settings.workers.max, live.settings.scaling.request_count) == (1, 2)
    assert live.settings.data_center_ids == ["EU-RO-1"]

    live.change(live.settings.patched({"name": "renamed in the console"}))
    assert event("Update", image="registry.test/worker:2", idle_seconds=90)["Data"] == created["Data"]
    assert (live.settings.image, live.settings.data_center_ids) == ("registry.test/worker:2", [])
    assert (live.settings.scaling.type, live.settings.workers.idle_timeout) == ("QUEUE_DELAY", 90)
    assert event("Update")["Status"] == "SUCCESS"  # As a rollback does.
    assert (live.settings.image, live.settings.scaling.type) == ("registry.test/worker:1", "REQUEST_COUNT")

    assert [event("Delete")["Status"] for _ in range(2)] == ["SUCCESS"] * 2
    assert world.runpod.endpoints == {}


def test_workers_have_room_for_the_unpacked_image_even_on_an_older_endpoint(world, event):
    event("Create")
    assert world.endpoint.settings.disk == 30
    world.endpoint.change(world.endpoint.settings.patched({"disk": 20}))
    event("Update")
    assert world.endpoint.settings.disk == 30


def test_a_network_volume_is_attached_left_alone_replaced_and_detached(world, event, monkeypatch):
    patches, change = [], Management.change_endpoint
    monkeypatch.setattr(Management, "change_endpoint", lambda *call: (patches.append(call[2]), change(*call)))

    def mounted(kind, **settings):
        assert event(kind, **settings)["Status"] == "SUCCESS"
        live = world.endpoint.settings
        return [mount.volume_id for mount in live.mounts.network], live.env.get(CACHE_VARIABLE)

    for kind in ("Create", "Update"):
        assert mounted(kind, network_volume="one") == (["one"], "/runpod-volume/pagefleet")
    assert patches == []
    assert mounted("Update", network_volume="two")[0] == ["two"]
    assert mounted("Update") == ([], None)
    assert patches[-1]["mounts"] == {"network": []}


def test_gpu_types_are_excluded_left_alone_and_allowed_again(world, event, monkeypatch):
    patches, change = [], Management.change_endpoint
    monkeypatch.setattr(Management, "change_endpoint", lambda *call: (patches.append(call[2]), change(*call)))

    def excluded(kind, *types, gpus=("AMPERE_24", "AMPERE_48")):
        assert event(kind, gpus=list(gpus), excluded_gpus=list(types))["Status"] == "SUCCESS"
        return world.endpoint.settings.gpu.excluded_types

    assert excluded("Create", "NVIDIA L4", "NVIDIA A40") == ["NVIDIA L4", "NVIDIA A40"]
    assert (excluded("Update", "NVIDIA A40", "NVIDIA L4"), patches) == (["NVIDIA L4", "NVIDIA A40"], [])
    assert excluded("Update", "NVIDIA L4") == excluded("Update", "NVIDIA L4", gpus=["AMPERE_24"]) == ["NVIDIA L4"]
    assert excluded("Update", gpus=["AMPERE_24"]) is None
    assert "NVIDIA L5 is not a GPU type" in event("Update", excluded_gpus=["NVIDIA L5"])["Reason"]


def test_a_deploy_lowers_the_live_worker_limit_and_never_raises_it(world, event):
    event("Create")
    world.endpoint.change(world.endpoint.settings.patched({"workers": {"max": 6}}))
    event("Update", max_workers=20)
    assert world.endpoint.settings.workers.max == 6
    event("Update", max_workers=3)
    assert world.endpoint.settings.workers.max == 3


@pytest.mark.parametrize(("status", "ending"), [(None, "SUCCESS"), (400, "FAILED")])
def test_a_create_whose_answer_is_lost_leaves_one_endpoint_that_a_rollback_finds(
    world, event, monkeypatch, status, ending
):
    create = Management.create_endpoint

    def create_and_fail(*arguments):
        create(*arguments)
        raise RunpodError("No answer.", status)

    monkeypatch.setattr(Management, "create_endpoint", create_and_fail)
    with stamina.set_testing(True, attempts=3):
        assert event("Create")["Status"] == ending
    assert len(world.runpod.endpoints) == 1
    event("Delete")
    assert world.runpod.endpoints == {}


def test_twins_are_removed_and_other_stacks_endpoints_are_left(world, event):
    event("Create", "Other")
    first = event("Create")["Data"]["Id"]
    world.clock.shift(5)
    world.runpod.add_endpoint(EndpointSettings.model_validate(world.runpod.endpoints[first].settings.describe()))
    assert event("Update")["Data"]["Id"] == first
    assert len(world.runpod.endpoints) == 2
    event("Delete")
    assert len(world.runpod.endpoints) == 1


def test_a_refusal_reaches_cloudformation_with_its_cause(world, event):
    answer = event("Create", gpus=["ADA_25"])
    assert (answer["Status"], world.runpod.endpoints) == ("FAILED", {})
    assert "gpu.pools" in answer["Reason"]
    assert event("Delete", gpus=["ADA_25"])["Status"] == "SUCCESS"


def test_an_ecr_repository_is_delegated_once_and_until_its_last_endpoint_goes(world, event):
    for name in ("One", "Two"):
        event("Create", name, ECR_IMAGE)
    (delegation,) = world.runpod.delegations.values()
    assert (delegation["repository"], delegation["awsRegion"]) == ("pagefleet/prod", "eu-central-1")
    event("Delete", "One", ECR_IMAGE)
    assert len(world.runpod.delegations) == 1
    event("Delete", "Two", ECR_IMAGE)
    assert world.runpod.delegations == {}
