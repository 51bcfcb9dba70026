"""Everything that users' programs may rely on, as JSON. `make schemas` and `make released` write it out."""

import inspect
import json
import sys
from pathlib import Path

import typer.main
from pydantic import BaseModel, TypeAdapter

import pagefleet
from lambdas.functions import api
from lambdas.functions.api.openapi import openapi_text
from lambdas.functions.mistral.requests import OcrRequest
from pagefleet.cli.app import app
from pagefleet.config import Config
from pagefleet.schemas.options import OptionArguments
from tests.compatibility.reason_codes_page import reason_codes_page

PUBLISHED = ("openapi.json", "document.schema.json")
_SPECIAL = ("__init__", "__enter__", "__exit__")


def surface():
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        "openapi.json": json.loads(openapi_text(api.app)),
        "document.schema.json": header | pagefleet.DocumentResult.model_json_schema(),
        "config.schema.json": Config.model_json_schema(),
        "mistral.schema.json": OcrRequest.model_json_schema(),
        "commands.json": _command(typer.main.get_command(app)),
        "python.json": {"properties": {name: _python(getattr(pagefleet, name)) for name in pagefleet.__all__}},
    }


def _command(command):
    """Commands and functions are written as schemas, so that one comparison serves for all."""
    names = {name: _flag(one) for one in command.params for name in one.opts}
    names |= {name: _command(one) for name, one in getattr(command, "commands", {}).items()}
    return {"properties": names, "required": [one.opts[0] for one in command.params if one.required]}


def _flag(parameter):
    return TypeAdapter(parameter.type_descriptor.annotation).json_schema() | _default(parameter.default)


def _default(value):
    return {} if value is inspect.Parameter.empty else {"default": json.loads(json.dumps(value, default=str))}


def _python(thing):
    if inspect.isfunction(thing):
        parameters = list(inspect.signature(thing).parameters.values())
        named = [one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
        names = {one.name: {} if one.kind == one.KEYWORD_ONLY else {"const": named.index(one)} for one in named}
        names = {one.name: names[one.name] | _default(one.default) for one in named}
        names |= {name: {} for name in OptionArguments.__annotations__ if parameters[-1].name == "options"}
        return {"properties": names, "required": [one.name for one in named if one.default is one.empty]}
    own = {
        name: value for name, value in vars(thing).items() if name in _SPECIAL or not name.startswith(("_", "model_"))
    }
    names = {name: _python(value) if inspect.isfunction(value) else {} for name, value in own.items()}
    names |= {name: {} for name in (thing.model_fields if issubclass(thing, BaseModel) else ())}
    return {"properties": names | {f"is a {base.__name__}": {} for base in thing.__bases__}}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, content in surface().items():
        if folder.name != "docs" or name in PUBLISHED:
            (folder / name).write_text(json.dumps(content, indent=1) + "\n")
    if folder.name == "docs":
        (folder / "reason-codes.md").write_text(reason_codes_page())
