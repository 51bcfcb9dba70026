"""The OpenAPI file matches the API, and no request generated from it causes a 500."""

import json
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance
from werkzeug.wrappers import Request

from devstack.samples.files import CHECKOUT
from devstack.simulation.stack import open_memory_world
from lambdas.functions.api import app
from tests.faults.promise import CONFIG, file_of

DOCUMENT = json.loads((CHECKOUT / "docs/openapi.json").read_text())
ROUTES = [(path, method) for path, methods in DOCUMENT["paths"].items() for method in methods]


@pytest.fixture(scope="module")
def world():
    with open_memory_world(CONFIG) as world:
        yield world


def test_the_committed_file_is_the_one_served_and_names_every_route(world):
    assert world.api("GET", "/v1/openapi.json") == DOCUMENT
    served = {
        (re.sub("<(.*?)>", r"{\1}", route.path), route.method.lower())
        for route in app._static_routes + app._dynamic_routes
    }
    assert served == set(ROUTES)


def test_the_file_defines_exactly_the_schemas_that_it_refers_to():
    assert set(re.findall(r"#/components/schemas/(\w+)", json.dumps(DOCUMENT))) == set(
        DOCUMENT["components"]["schemas"]
    )


@pytest.mark.parametrize(("path", "method"), ROUTES)
def test_no_request_gives_a_500_or_an_answer_that_the_file_does_not_describe(world, path, method):
    def application(environ, start_response):
        return world.stack.gateway.answer(Request(environ))(environ, start_response)

    schema = schemathesis.openapi.from_dict(DOCUMENT)
    schema.app = application
    operation, modes = schema[path][method], schemathesis.GenerationMode
    own = [world.api("POST", "/v1/jobs", params={"filename": "a"}, content=file_of(1).content)["id"] for _ in range(2)]
    world.finish(own[0])
    cases = operation.as_strategy()
    if DOCUMENT["paths"][path][method]["parameters"]:
        cases |= operation.as_strategy(generation_mode=modes.NEGATIVE)

    @settings(max_examples=100, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
    @given(cases, st.sampled_from([None, *own]))
    def check(case, job):
        if job and "job_id" in path:
            case.path_parameters = {**(case.path_parameters or {}), "job_id": job}
        response = case.call(headers={"Authorization": f"Bearer {world.stack.api_key}"})
        checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
        case.validate_response(response, checks=checks)

    check()
    world.settle()
