"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.options import Options

DAY = 86_400

Results = Annotated[list[Path], Argument(metavar="RESULT...", help="Results, or folders of them.", readable=False)]
Model = Annotated[str | None, Option(metavar="NAME", help="A model or an engine.")]
Formats = Annotated[str | None, Option("--format", metavar="LIST", help=f"Any of {', '.join(FILE_NAMES)}.")]
Pages = Annotated[str | None, Option(metavar="RANGES", help="Such as 1-3,7.")]
RedoPages = Annotated[str | None, Option(metavar="RANGES", help="By default, the flagged ones.")]
Password = Annotated[str | None, Option(metavar="P", help="For encrypted PDFs.")]
MaxTokens = Annotated[int | None, Option(help="The cap on one request; 0: the engine's own.")]
MaxContinuations = Annotated[int | None, Option(help="How often a cut-off reply is continued.")]
ContextTokens = Annotated[int | None, Option(help="Use less than the served window.")]
TextLayer = Annotated[str | None, Option(metavar="auto|never", help="auto takes a born-digital page's own text.")]
Force = Annotated[bool, Option("--force", help="Read files that are already done, too.")]
Source = Annotated[Path | None, Option(metavar="PATH", help="The scan or its folder, if it is not where it was read.")]
Server = Annotated[str | None, Option(metavar="URL", help="Read through this model server.")]
Api = Annotated[str | None, Option(metavar="URL", help="The deployment; by default, PAGEFLEET_API.")]
Local = Annotated[bool, Option("--local", help="Read here, even if PAGEFLEET_API is set.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A pagefleet.toml.")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
Timeout = Annotated[int, Option(min=1, metavar="SECONDS", help="How long to wait for a deployment.")]


def options(arguments: dict[str, object]) -> Options:
    """Those of a command's arguments that are a request's options."""
    given = {name: value for name, value in arguments.items() if name in Options.model_fields}
    given |= {"reuse": False} if arguments.get("force") else {}
    return Options.of(given)
