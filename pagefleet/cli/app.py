"""The commands and their flags."""

import asyncio
import logging
import os
import sys
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from pagefleet.cli import batch, flags, fleets, jobs, stored_results
from pagefleet.cli import ocr as ocr_command
from pagefleet.cli.doctor import Doctor
from pagefleet.cli.exits import JOBS_GO_ON, PAGES_ARE_KEPT, SOME_FAILED, WRONG_USAGE, if_interrupted
from pagefleet.cli.explain import explain_result
from pagefleet.cli.models import as_table, list_models
from pagefleet.cli.printing import print_json, print_lines, say
from pagefleet.cli.report import Choice, report_on_folder, report_on_jobs
from pagefleet.cli.terminal import Terminal
from pagefleet.client.operator import Operator
from pagefleet.config import load_config
from pagefleet.errors import PagefleetError, UsageError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(jobs.app, name="jobs")
app.add_typer(batch.app, name="batch")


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
    model: flags.Model = None,
    formats: flags.Formats = None,
    pages: flags.Pages = None,
    password: flags.Password = None,
    max_tokens: flags.MaxTokens = None,
    max_continuations: flags.MaxContinuations = None,
    context_tokens: flags.ContextTokens = None,
    server: flags.Server = None,
    api: flags.Api = None,
    local: flags.Local = False,
    config: flags.Config = None,
    text_layer: flags.TextLayer = None,
    force: flags.Force = False,
    timeout: flags.Timeout = flags.DAY,
    as_json: flags.Json = False,
) -> None:
    """Read scans and write their text. Exit status: 0 complete, 3 some need review, 1 some failed."""
    options, api = flags.options(locals()), _api_in_effect(api, local, server, config)
    request = ocr_command.Request(paths, out, options, server, api, config, timeout)
    with if_interrupted(PAGES_ARE_KEPT if api is None else JOBS_GO_ON):
        raise typer.Exit(asyncio.run(ocr_command.run(request, Terminal(as_json))))


@app.command()
def redo(
    results: flags.Results,
    model: flags.Model = None,
    formats: flags.Formats = None,
    pages: flags.RedoPages = None,
    password: flags.Password = None,
    max_tokens: flags.MaxTokens = None,
    max_continuations: flags.MaxContinuations = None,
    context_tokens: flags.ContextTokens = None,
    source: flags.Source = None,
    server: flags.Server = None,
    api: flags.Api = None,
    local: flags.Local = False,
    config: flags.Config = None,
    timeout: flags.Timeout = flags.DAY,
    as_json: flags.Json = False,
) -> None:
    """Read the flagged pages of results again, and keep the better reading of each."""
    options, api = flags.options(locals()), _api_in_effect(api, local, server, config)
    request = stored_results.Request(results, options, source, config, server, api, timeout)
    with if_interrupted("Each result is whole, as it was or as it was redone." if api is None else JOBS_GO_ON):
        raise typer.Exit(asyncio.run(stored_results.redo(request, Terminal(as_json))))


@app.command()
def export(
    results: flags.Results,
    formats: flags.Formats = None,
    password: flags.Password = None,
    source: flags.Source = None,
    config: flags.Config = None,
    as_json: flags.Json = False,
) -> None:
    """Write more formats for results, without reading a page again."""
    request = stored_results.Request(results, flags.options(locals()), source, config)
    raise typer.Exit(stored_results.export(request, Terminal(as_json)))


def _api_in_effect(api: str | None, local: bool, server: str | None, config: Path | None) -> str | None:
    if api is None and not (local or server):
        api = os.environ.get("PAGEFLEET_API") or None
    if api is not None and (local or server):
        raise UsageError("invalid_options", "--api sends the files away; it cannot go with --local or --server.")
    if api is not None and config:
        raise UsageError("invalid_options", "A deployment has its own configuration. Add --local to use --config.")
    return api


@app.command()
def explain(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A document.json, or its folder.")],
    page: Annotated[int | None, typer.Option(metavar="N", help="The page; by default, every flagged one.")] = None,
) -> None:
    """Tell in plain words how a page was read, and why it came back short."""
    print_lines(*explain_result(result, page))


@app.command()
def report(
    results: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="By default, a deployment's jobs.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the report goes.")] = Path("report"),
    prefix: Annotated[str, typer.Option(help="Only files whose name starts so.")] = "",
    since: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The first day, by UTC.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The last day.")] = None,
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """Account for every file, and list the flagged pages worst first, as JSON, CSV and a page."""
    choice = Choice(prefix, since, until)
    if results:
        totals = report_on_folder(results, choice, out)
    else:
        with Operator(api) as client:
            totals = report_on_jobs(client, choice, out)
    print_json(totals) if as_json else print_lines(f"{totals.listed:,} files. The report is in {out}")


@app.command()
def models(config: flags.Config = None, as_json: flags.Json = False) -> None:
    """List the engines and models, with their window, their weights' licence, and whether each can run here."""
    listed = list_models(load_config(config))
    print_json(*listed) if as_json else print_lines(*as_table(listed))


@app.command()
def status(api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Show each model's pages and workers, and what limits it now."""
    with Operator(api) as client:
        for fleet in client.fleets():
            print_json(fleet) if as_json else print_lines(*fleets.describe(fleet))


@app.command()
def resume(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="By default, every paused one.")] = None,
    api: flags.Api = None,
) -> None:
    """End a model's pause, once its cause is fixed."""
    with Operator(api) as client:
        print_lines(*fleets.resume(client, model))


@app.command()
def doctor(
    model: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the deployment's own.")] = None,
    api: flags.Api = None,
    timeout: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for a worker.")] = 1800,
) -> None:
    """Send a known page through a deployment, and check each link. It may start a GPU. Exit status 1: one failed."""
    with Operator(api) as client, if_interrupted(JOBS_GO_ON):
        raise typer.Exit(0 if Doctor(client, model, timeout, print_lines).examine() else SOME_FAILED)


def run() -> None:
    # Only our own warnings: the libraries' are about damage that a page's result already names.
    logging.captureWarnings(True)
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("pagefleet").addHandler(logging.StreamHandler())
    try:
        app(prog_name="pagefleet")
    except PagefleetError as error:
        say(f"pagefleet: {error}")
        sys.exit(WRONG_USAGE)
    except OSError as error:
        say(f"pagefleet: {error}")
        sys.exit(SOME_FAILED)
