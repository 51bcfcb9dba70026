"""The commands and their flags."""

import asyncio
import logging
import os
import sys
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from pagefleet.cli import fleets
from pagefleet.cli import ocr as ocr_command
from pagefleet.cli.addresses import deployment
from pagefleet.cli.doctor import Doctor
from pagefleet.cli.explain import explain_result
from pagefleet.cli.terminal import printable
from pagefleet.client import ApiClient, open_client
from pagefleet.errors import PagefleetError
from pagefleet.options import Options

WRONG_USAGE = 2

T = TypeVar("T")
Api = Annotated[str | None, typer.Option(metavar="URL", help="The deployment; by default, PAGEFLEET_API.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pagefleet {version('pagefleet')}")
        raise typer.Exit


@app.callback()
def root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """OCR at scale: every page is read whole or says why not."""


@app.command()
def ocr(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders of them.", readable=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")] = Path("results"),
    model: Annotated[str | None, typer.Option(metavar="NAME", help="A model or an engine.")] = None,
    formats: Annotated[str | None, typer.Option("--format", metavar="LIST", help="Any of txt,md,json.")] = None,
    pages: Annotated[str | None, typer.Option(metavar="RANGES", help="Such as 1-3,7.")] = None,
    password: Annotated[str | None, typer.Option(metavar="P", help="For encrypted PDFs.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The cap on one request; 0: the engine's own.")] = None,
    max_continuations: Annotated[int | None, typer.Option(help="How often a cut-off reply is continued.")] = None,
    context_tokens: Annotated[int | None, typer.Option(help="Use less than the served window.")] = None,
    server: Annotated[str | None, typer.Option(metavar="URL", help="Read through this model server.")] = None,
    api: Annotated[str | None, typer.Option(metavar="URL", help="Send the files to this deployment.")] = None,
    local: Annotated[bool, typer.Option("--local", help="Read here, even if PAGEFLEET_API is set.")] = False,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A pagefleet.toml.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Read files that are already done, too.")] = False,
    timeout: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for a deployment.")] = 86_400,
) -> None:
    """Read scans and write their text. Exit status: 0 complete, 3 some need review, 1 some failed."""
    given = {
        "model": model,
        "formats": formats,
        "pages": pages,
        "password": password,
        "max_tokens": max_tokens,
        "max_continuations": max_continuations,
        "context_tokens": context_tokens,
    }
    options = Options.parse(given, code="invalid_options", origin="Wrong option")
    if api is None and not (local or server):
        api = os.environ.get("PAGEFLEET_API") or None
    request = ocr_command.Request(paths, out, options, server, api, local, config, force, timeout)
    raise typer.Exit(asyncio.run(ocr_command.run(request)))


@app.command()
def explain(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A document.json, or its folder.")],
    page: Annotated[int | None, typer.Option(metavar="N", help="The page; by default, every flagged one.")] = None,
) -> None:
    """Tell in plain words how a page was read, and why it came back short."""
    _print(*explain_result(result, page))


@app.command()
def status(api: Api = None) -> None:
    """Show each model's pages and workers, and what limits it now."""
    _print(*_with_client(api, fleets.status))


@app.command()
def resume(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="By default, every paused one.")] = None,
    api: Api = None,
) -> None:
    """End a model's pause, once its cause is fixed."""
    _print(*_with_client(api, lambda client: fleets.resume(client, model)))


@app.command()
def doctor(
    model: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the deployment's own.")] = None,
    api: Api = None,
    timeout: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for a worker.")] = 1800,
) -> None:
    """Send a known page through a deployment, and check each link. It may start a GPU. Exit status 1: one failed."""
    works = _with_client(api, lambda client: Doctor(client, model, timeout, _print).examine())
    raise typer.Exit(0 if works else 1)


def _with_client(api: str | None, work: Callable[[ApiClient], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_client(*deployment(api)) as client:
            return await work(client)

    return asyncio.run(run())


def _print(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


def main() -> None:
    # Only our own warnings: the libraries' are about damage that a page's result already names.
    logging.captureWarnings(True)
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("pagefleet").addHandler(logging.StreamHandler())
    try:
        app()
    except PagefleetError as error:
        print(f"pagefleet: {printable(error.message)}", file=sys.stderr)
        sys.exit(WRONG_USAGE)
