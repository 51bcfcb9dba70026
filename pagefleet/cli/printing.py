"""Results go to standard output, and messages to standard error."""

import json
import sys


def printable(text: str) -> str:
    """Escape control characters, so that a file's name or a server's message cannot send escape sequences."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_lines(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


def print_json(*values: object) -> None:
    """One value per line, in ASCII, which is safe for any terminal or pipe."""
    from pydantic_core import to_jsonable_python

    for value in values:
        print(json.dumps(to_jsonable_python(value)), flush=True)


def print_message(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def with_spaces(status: str) -> str:
    return status.replace("_", " ")
