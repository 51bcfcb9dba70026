"""A model's `vllm_flags`: validating them, and merging them with the worker's default flags."""

import re
from collections.abc import Sequence

from pagefleet.config.whitespace import with_plain_whitespace

_FLAG = re.compile(r"(--?[A-Za-z][\w.-]*)(?:(?:\s*=\s*|\s+)(.*))?", re.DOTALL)
_ON_LOOPBACK = "the worker runs vLLM on loopback, as its only client"
_RESERVED = {
    "model": "set the model's `weights`",
    "revision": "set the model's `revision`",
    "max-model-len": "set the model's `ctx`",
    "config": "the worker's image has no such file, so list its flags here",
    "served-model-name": "the worker looks the model up under a fixed name",
    **dict.fromkeys(("host", "port", "uds", "api-key", "ssl-keyfile", "ssl-certfile"), _ON_LOOPBACK),
}


def name_of(flag: str) -> str:
    """vLLM treats `--a_b`, `--a-b` and `--no-a-b` as the same flag."""
    return flag.partition("=")[0].lstrip("-").replace("_", "-").removeprefix("no-")


def normalised(typed: list[str]) -> list[str]:
    """Each flag as `--name` or `--name=value`. The value may also follow a space, or be the next item."""
    flags: list[str] = []
    for item in map(str.strip, typed):
        if match := _FLAG.fullmatch(item):
            flags.append(match[1] if match[2] is None else f"{match[1]}={_one_value(match[2], item)}")
        elif flags and "=" not in flags[-1] and re.match(r"[^-–—]|-\d", item):
            flags[-1] += f"={_one_value(item, item)}"
        else:
            raise ValueError(f'{item!r} is not a flag; write each as "--name" or "--name=value", with one value')
    names = list(map(name_of, flags))
    for name in names:
        if name in _RESERVED:
            raise ValueError(f"--{name} cannot be changed here: {_RESERVED[name]}")
        if names.count(name) > 1:
            raise ValueError(f"--{name} is given twice")
        if "." in name:  # vLLM would drop the other keys that the worker gives that flag.
            raise ValueError(f"--{name} sets one key; give --{name.partition('.')[0]} its whole JSON value")
    return flags


def _one_value(value: str, item: str) -> str:
    if quoted := re.fullmatch(r"""'([^']*)'|"([^"]*)\"""", value):  # Quotes copied from a shell command.
        value = quoted[1] or quoted[2] or ""
    elif re.search(r"(^|\s)--[a-z]", value):
        raise ValueError(f"{item!r} holds several flags; give each its own item of the list")
    elif re.search(r"[ \xa0]", value) and not _is_json(value):
        raise ValueError(f"{item!r} holds several values; a flag takes one here, which may be JSON or in quotes")
    return with_plain_whitespace(value) if _is_json(value) else value


def _is_json(value: str) -> bool:
    return value.startswith(("{", "["))


def overlaid(*layers: Sequence[str]) -> list[str]:
    """A flag of a later layer replaces the one of the same name in an earlier layer."""
    return list({name_of(flag): flag for layer in layers for flag in layer}.values())
