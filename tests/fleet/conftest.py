import json
from contextlib import ExitStack

import pytest

from devstack.aws.custom_resources import send_event
from devstack.simulation.stack import open_memory_world
from devstack.simulation.world import open_world
from devstack.stack import for_loopback
from infra.endpoint_settings import endpoint_settings
from pagefleet.cloud.names import ENDPOINT_TYPE
from pagefleet.config import parse_config


def config_with(engine="surya", ctx=None, **fleet):
    model = {"engine": engine, "ctx": ctx, "fleet": {"max_workers": 10, "pages_per_worker": 2, **fleet}}
    return parse_config({"models": {"ocr": model}})


def deploy(world, config, image="checkout"):
    """What CloudFormation does when only a model's settings change. It spares a synthesis for each case."""
    (name,) = world.stack.template.of_type(ENDPOINT_TYPE)
    settings = {"Settings": json.dumps(endpoint_settings(config, "ocr", image))}
    assert send_event(world.function("endpoints"), "Update", name, settings)["Status"] == "SUCCESS"
    for function in ("api", "split", "dispatch", "collect", "assemble", "sweep"):
        world.function(function).restart(PAGEFLEET_CONFIG=for_loopback(config).model_dump_json(exclude_unset=True))


@pytest.fixture
def world_with(request, tmp_path):
    """Uses the in-memory AWS, or moto if the test is marked on_moto: far slower, but with real threads and sockets."""
    with ExitStack() as cleanup:

        def world_with(**settings):
            if not request.node.get_closest_marker("on_moto"):
                return cleanup.enter_context(open_memory_world(config_with(**settings)))
            world = cleanup.enter_context(open_world(config_with(), tmp_path))
            if settings:
                deploy(world, config_with(**settings))
            return world

        yield world_with


@pytest.fixture
def world(world_with):
    return world_with()


def metrics(capsys, name):
    """The values that CloudWatch would take from the functions' logs."""
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines() if line.startswith('{"_aws"')]
    assert {(line["Stage"], line["Model"]) for line in lines} == {("prod", "ocr")}
    return [value for line in lines for value in line.get(name, [])]
