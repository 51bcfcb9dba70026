"""The flags that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pagefleet.schemas.formats import FILE_NAMES

if TYPE_CHECKING:
    from pagefleet.client.operator import Operator

Command = Callable[..., None]
DAY = 86_400

# Arguments are hidden, and described in their command's help, because Typer would list them with a Python type.
Results = Annotated[list[Path], Argument(metavar="RESULT", readable=False, hidden=True)]
Source = Annotated[Path | None, Option(metavar="PATH", help="The original scan, or its folder, if it has moved.")]
Server = Annotated[str | None, Option(metavar="URL", help="Use this OpenAI-compatible model server.")]
Api = Annotated[str | None, Option(metavar="URL", help="The deployment's address. By default, $PAGEFLEET_API.")]
Local = Annotated[bool, Option("--local", help="Run on this machine, even if PAGEFLEET_API is set.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A pagefleet.toml configuration file.")]
Key = Annotated[str | None, Option(metavar="NAME", help="With an operator's key: only those of this key name.")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object per line.")]
Timeout = Annotated[int, Option(min=1, metavar="SECONDS", help="How long to wait for a deployment.")]

# The flags that become a request's `Options`, by field name. `force` is `reuse=False`.
_Formats = Annotated[str | None, Option("--format", metavar="LIST", help=f"Comma-separated: {', '.join(FILE_NAMES)}.")]
_Password = Annotated[str | None, Option(metavar="TEXT", help="The password of encrypted PDFs.")]
EXPORT = {"formats": _Formats, "password": _Password}
BATCH_REDO = {
    "model": Annotated[str | None, Option(metavar="NAME", help="The model or engine to read with.")],
    "password": _Password,
    "max_tokens": Annotated[
        int | None, Option(metavar="N", help="The most tokens to generate per request. 0 is the engine's default.")
    ],
    "max_continuations": Annotated[
        int | None, Option(metavar="N", help="How many times a truncated reply may be continued.")
    ],
    "context_tokens": Annotated[int | None, Option(metavar="N", help="Use a context length below the server's.")],
    "verify": Annotated[
        str | None, Option(metavar="auto|full|quick|off", help="How a second reader checks a served model's text.")
    ],
}
REDO = BATCH_REDO | {
    "formats": _Formats,
    "pages": Annotated[str | None, Option(metavar="RANGES", help="Such as 1-3,7. By default, the flagged pages.")],
}
READ = REDO | {
    "pages": Annotated[str | None, Option(metavar="RANGES", help="Such as 1-3,7,10-. By default, all pages.")],
    "text_layer": Annotated[
        str | None, Option(metavar="auto|never", help="With auto, born-digital PDF pages use their embedded text.")
    ],
    "metadata": Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A pair of your own, kept with the results. Repeatable.")
    ],
    "force": Annotated[bool, Option("--force", help="Read files again even if they already have a result.")],
}


def options_from(flags: Mapping[str, object]) -> Callable[[Command], Command]:
    """Give a command these flags in place of its `options` parameter, which receives them as one `Options`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**arguments: Any) -> None:
            from pagefleet.schemas.metadata import parse_pairs
            from pagefleet.schemas.options import Options

            given = {name: arguments.pop(name) for name in flags}
            given["reuse"] = False if given.pop("force", False) else None
            given["metadata"] = parse_pairs(given.get("metadata"))
            command(options=Options.of(given), **arguments)

        # Typer has no groups of options, and reads a command's flags from its signature.
        own = inspect.signature(command).parameters
        added = [
            own["options"].replace(name=name, annotation=flag, default=False if name == "force" else None)
            for name, flag in flags.items()
        ]
        parameters = [one for name in own for one in (added if name == "options" else [own[name]])]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {one.name: one.annotation for one in parameters}
        return with_flags

    return decorate


def connect(api: str | None) -> "Operator":
    """A client for the deployment that `--api` names."""
    from pagefleet.client.operator import Operator

    return Operator(api)
