"""Answers go to standard output, and messages to standard error."""

import json
import sys

from pydantic_core import to_jsonable_python


def printable(text: str) -> str:
    """A file's name or a server's message must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_lines(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


def print_json(*values: object) -> None:
    """A line each, in ASCII, which is as safe for a terminal as for any pipe."""
    for value in values:
        print(json.dumps(to_jsonable_python(value)), flush=True)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def words(status: str) -> str:
    return status.replace("_", " ")
