"""Nothing that was released is broken, and the check itself notices a break."""

import copy
import json
from pathlib import Path

import pytest

from devstack.samples.files import CHECKOUT
from tests.compatibility.breaks import openapi_breaks, schema_breaks
from tests.compatibility.surface import PUBLISHED, surface

NOW = surface()
RELEASED = {name: json.loads((Path(__file__).parent / "released" / name).read_text()) for name in NOW}
GONE = object()


def breaks(name, old, new):
    if name == "openapi.json":
        return openapi_breaks(old, new)
    # Programs read new results, and stored ones must still open.
    ways = (True, False) if name == "document.schema.json" else (True,)
    return [fault for users_send in ways for fault in schema_breaks(old, new, users_send=users_send)]


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_committed_file_is_current(name):
    assert json.loads((CHECKOUT / "docs" / name).read_text()) == NOW[name], "Run make schemas."


@pytest.mark.parametrize("name", NOW)
def test_nothing_released_is_broken(name):
    assert breaks(name, RELEASED[name], NOW[name]) == []


def changed(name, path, value):
    document = node = copy.deepcopy(RELEASED[name])
    *parents, last = path.split(" ")
    for part in parents:
        node = node[int(part) if isinstance(node, list) else part]
    node.pop(last) if value is GONE else node.update({last: value})
    return breaks(name, RELEASED[name], document)


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("openapi.json", "paths /v1/models", GONE),
        ("openapi.json", "paths /v1/jobs post responses 201", GONE),
        ("openapi.json", "paths /v1/jobs get parameters 0 required", True),
        ("openapi.json", "paths /v1/jobs get parameters 0 schema maximum", 50),
        ("openapi.json", "components schemas JobView properties flags", GONE),
        ("openapi.json", "components schemas JobView required", []),
        ("openapi.json", "components schemas JobView properties status anyOf 0 enum", ["sleeping"]),
        ("openapi.json", "components schemas JobView properties id", {"anyOf": [{"type": "string"}, {"type": "null"}]}),
        ("openapi.json", "components schemas Options properties pages", {"type": "array"}),
        ("openapi.json", "components schemas Options required", ["model"]),
        ("openapi.json", "components schemas FinishedJob properties result", GONE),
        ("document.schema.json", "$defs Block properties html", GONE),
        ("document.schema.json", "$defs PageResult properties page type", "string"),
        ("document.schema.json", "$defs PageResult required", ["page", "status", "model", "text"]),
        ("config.schema.json", "$defs FleetConfig properties gpus", GONE),
        ("config.schema.json", "$defs FleetConfig properties max_workers default", 50),
        ("commands.json", "properties jobs properties wait properties --timeout", GONE),
        ("python.json", "properties Client properties wait required", ["self", "job", "timeout"]),
        ("python.json", "properties read properties pages", GONE),
        ("python.json", "properties Client properties wait properties timeout default", 5),
        ("python.json", "properties Client properties __enter__", GONE),
        ("commands.json", "properties ocr properties --out default", "texts"),
        ("commands.json", "properties ocr properties --force type", "integer"),
        ("mistral.schema.json", "properties extract_header", GONE),
        ("openapi.json", "components schemas JobList properties jobs items", GONE),
        ("openapi.json", "components schemas JobView properties flags additionalProperties", True),
        ("document.schema.json", "$defs PageResult additionalProperties", False),
    ],
)
def test_a_break_is_noticed(name, path, value):
    assert changed(name, path, value)


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("openapi.json", "components schemas JobView properties more", {"type": "string"}),
        ("openapi.json", "components schemas Options properties more", {"type": "string"}),
        ("openapi.json", "paths /v1/jobs get parameters 0 schema maximum", 500),
        ("document.schema.json", "$defs Block properties more", {"type": "string"}),
        ("commands.json", "properties ocr properties --more", {}),
    ],
)
def test_an_addition_is_no_break(name, path, value):
    assert changed(name, path, value) == []
