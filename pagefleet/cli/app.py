"""The top-level commands. A command's docstring is its help."""

import logging
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pagefleet.cli import batch, corrections, flags, jobs
from pagefleet.cli.exits import JOBS_KEEP_RUNNING, PAGES_ARE_KEPT, SOME_FAILED, WRONG_USAGE, exit_status, if_interrupted
from pagefleet.cli.printing import print_json, print_lines, print_message
from pagefleet.errors import PagefleetError, UsageError

if TYPE_CHECKING:
    from pagefleet.schemas.options import Options

# Typer's own switches default to None, and to check any value but a bool it imports pydantic, which slows `--help`.
_OFF: dict[str, object] = {"help": False, "install_completion": False, "show_completion": False}
app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help is slow to import, and labels each switch `<bool>`.
    context_settings={"default_map": _OFF | {"jobs": _OFF, "batch": _OFF}},
)
app.add_typer(corrections.app)
app.add_typer(jobs.app, name="jobs")
app.add_typer(batch.app, name="batch")
Day = datetime | None


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pagefleet {version('pagefleet')}")
        raise typer.Exit


@app.callback()
def root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """OCR at scale: every page is read whole or says why not."""


@app.command()
@flags.options_from(flags.READ)
def ocr(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", readable=False, hidden=True)],
    options: "Options",
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")] = Path("results"),
    server: flags.Server = None,
    api: flags.Api = None,
    local: flags.Local = False,
    config: flags.Config = None,
    timeout: flags.Timeout = flags.DAY,
    as_json: flags.Json = False,
) -> None:
    """Read scans and write their text.

    Each PATH is a PDF, an image, or a folder of them. Run the same command again to resume an interrupted run.

    Exit status: 0 if every file is complete, 3 if some need review, 1 if some failed, 2 for wrong usage.
    """
    from pagefleet.cli.ocr import Request, run

    api = _api_in_effect(api, local, server, config)
    with if_interrupted(PAGES_ARE_KEPT if api is None else JOBS_KEEP_RUNNING):
        raise typer.Exit(run(Request(paths, out, options, server, api, config, timeout), as_json))


@app.command()
@flags.options_from(flags.REDO)
def redo(
    results: flags.Results,
    options: "Options",
    source: flags.Source = None,
    server: flags.Server = None,
    api: flags.Api = None,
    local: flags.Local = False,
    config: flags.Config = None,
    timeout: flags.Timeout = flags.DAY,
    as_json: flags.Json = False,
) -> None:
    """Read the flagged pages of results again.

    Each RESULT is a result's folder, or a folder of results. The better of a page's two readings is kept.
    """
    from pagefleet.cli.stored_results import Request, redo

    api = _api_in_effect(api, local, server, config)
    with if_interrupted("Each result is either unchanged or fully redone." if api is None else JOBS_KEEP_RUNNING):
        raise typer.Exit(redo(Request(results, options, source, config, server, api, timeout), as_json))


@app.command()
@flags.options_from(flags.EXPORT)
def export(
    results: flags.Results,
    options: "Options",
    source: flags.Source = None,
    config: flags.Config = None,
    as_json: flags.Json = False,
) -> None:
    """Write more formats from existing results.

    Each RESULT is a result's folder, or a folder of results. No page is read again.
    """
    from pagefleet.cli.stored_results import Request, export

    raise typer.Exit(export(Request(results, options, source, config), as_json))


def _api_in_effect(api: str | None, local: bool, server: str | None, config: Path | None) -> str | None:
    if api is None and not (local or server):
        api = os.environ.get("PAGEFLEET_API") or None
    if api is not None and (local or server):
        raise UsageError("invalid_options", "--api uses a deployment, so it cannot go with --local or --server.")
    if api is not None and config:
        raise UsageError("invalid_options", "A deployment has its own configuration. Add --local to use --config.")
    return api


@app.command()
def explain(
    result: Annotated[Path, typer.Argument(metavar="RESULT", hidden=True)],
    page: Annotated[int | None, typer.Option(metavar="N", help="By default, every flagged page.")] = None,
) -> None:
    """Explain how a page was read, and why it was flagged.

    RESULT is a document.json, or its folder.
    """
    from pagefleet.cli.explain import explain_result

    print_lines(*explain_result(result, page))


@app.command()
def report(
    results: Annotated[str | None, typer.Argument(metavar="DIR", hidden=True)] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.")] = Path("report"),
    prefix: Annotated[str, typer.Option(metavar="TEXT", help="Only files whose name starts with this.")] = "",
    since: Annotated[Day, typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="First day, in UTC.")] = None,
    until: Annotated[Day, typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Last day, in UTC.")] = None,
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """Write a report of all files and their flagged pages.

    It covers the results in DIR, which may be s3://bucket/prefix, or without DIR this API key's jobs at a deployment.
    It gives each file's outcome and the flagged pages, worst first, as JSON, CSV and HTML.

    Exit status: 0 if every file is complete, 3 if some need review, 1 if some failed or are unfinished.
    """
    from pagefleet.cli.report import FileFilter, report_on_folder, report_on_jobs

    wanted = FileFilter(prefix, since, until)
    if results:
        totals = report_on_folder(results, wanted, out)
    else:
        with flags.connect(api) as client:
            totals = report_on_jobs(client, wanted, out)
    print_json(totals) if as_json else print_lines(f"{totals.in_words()}. The report is in {out}")
    raise typer.Exit(exit_status(totals.files))


@app.command()
def dataset(
    results: Annotated[str, typer.Argument(metavar="DIR_OR_S3", hidden=True)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A file that ends in .parquet or .jsonl.")],
    markdown: Annotated[bool, typer.Option("--markdown", help="Fill the column `markdown`, which is slower.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Write the pages of many results as one table.

    DIR_OR_S3 is a folder of results, or s3://bucket/prefix, which is read with your AWS credentials.
    """
    from pagefleet.cli.dataset import write_dataset

    with if_interrupted("No dataset was written."):
        raise typer.Exit(write_dataset(results, out, as_json, markdown))


@app.command()
def review(
    results: Annotated[Path | None, typer.Argument(metavar="DIR", hidden=True)] = None,
    api: flags.Api = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="By default 8642, if free.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="The name that reviews are recorded under.")] = None,
    source: flags.Source = None,
    password: Annotated[str | None, typer.Option(metavar="TEXT", help="The password of encrypted PDFs.")] = None,
    server: flags.Server = None,
    config: flags.Config = None,
) -> None:
    """Check and correct flagged pages in a browser.

    It prints the address of an app on this machine, which lists the flagged pages in DIR, worst first. Without DIR it
    lists those of this API key's jobs at a deployment, or else those in ./results.
    """
    from pagefleet.cli.review import Choices, serve

    raise typer.Exit(serve(results, api, port, Choices(source, password, config, server, by)))


@app.command()
def score(
    results: flags.Results,
    truth: Annotated[Path | None, typer.Option(metavar="DIR", help="The transcriptions, each as NAME.txt.")] = None,
    usd_per_hour: Annotated[
        list[float] | None, typer.Option(metavar="PRICE", help="The machine's price. Once, or once for each folder.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page with plots.")] = Path("score.html"),
    as_json: flags.Json = False,
) -> None:
    """Measure errors against true text, and compare models.

    Each RESULT is a folder of one model's results. Without --truth, the true text is that of the pages that a person
    has corrected or accepted.
    """
    from pagefleet.cli.score import run

    run(results, truth, out, usd_per_hour or [], as_json)


@app.command()
def models(config: flags.Config = None, as_json: flags.Json = False) -> None:
    """List the engines and models.

    Shows each one's context length, the licence of its weights, and whether it can run on this machine.
    """
    from pagefleet.cli.models import as_table, list_models

    listed = list_models(config)
    print_json(*listed) if as_json else print_lines(*as_table(listed))


@app.command()
def serve(
    model: Annotated[str | None, typer.Argument(metavar="MODEL", hidden=True)] = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, metavar="N", help="0 means any free port.")] = 8000,
    config: flags.Config = None,
) -> None:
    """Run a model on this machine's GPU, with vLLM.

    MODEL is a model or an engine. By default it is the configuration's default model if that runs on vLLM, or else
    surya. When the server is ready, its address is printed, for --server. It runs until you stop it.
    """
    from pagefleet.cli.serve import run

    raise typer.Exit(run(model, port, config))


@app.command()
def status(api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Show a deployment's waiting pages and workers.

    For each model, it also shows what limits the number of workers now.
    """
    from pagefleet.cli.fleets import describe

    with flags.connect(api) as client:
        for fleet in client.fleets():
            print_json(fleet) if as_json else print_lines(*describe(fleet))


@app.command()
def resume(
    model: Annotated[str | None, typer.Argument(metavar="MODEL", hidden=True)] = None, api: flags.Api = None
) -> None:
    """Resume a model that was paused after failures.

    Fix the cause first. Without MODEL, every paused model is resumed.
    """
    from pagefleet.cli.fleets import resume

    with flags.connect(api) as client:
        print_lines(*resume(client, model))


@app.command()
def doctor(
    model: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the deployment's default.")] = None,
    api: flags.Api = None,
    timeout: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for a worker.")] = 1800,
) -> None:
    """Check a deployment by sending it a test page.

    This may start a GPU worker, which is billed. The exit status is 1 if a check fails.
    """
    from pagefleet.cli.doctor import Doctor

    with flags.connect(api) as client, if_interrupted(JOBS_KEEP_RUNNING):
        raise typer.Exit(0 if Doctor(client, model, timeout, print_lines).examine() else SOME_FAILED)


def run() -> None:
    # Show only our own warnings. The libraries warn about damaged files, which a page's result already reports.
    logging.captureWarnings(True)
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("pagefleet").addHandler(logging.StreamHandler())
    try:
        app(prog_name="pagefleet")
    except PagefleetError as error:
        print_message(f"pagefleet: {error}")
        sys.exit(WRONG_USAGE)
    except OSError as error:
        print_message(f"pagefleet: {error}")
        sys.exit(SOME_FAILED)
