"""`pagefleet batch`: reading a whole S3 prefix at a deployment. A command's docstring is its help."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pagefleet.cli import flags
from pagefleet.cli.erasing import watch_erasure
from pagefleet.cli.exits import exit_status, if_interrupted
from pagefleet.cli.item_errors import ItemErrors
from pagefleet.cli.printing import print_json, print_lines, print_message, with_spaces
from pagefleet.cli.projection import projection_lines
from pagefleet.errors import WaitTimeoutError

if TYPE_CHECKING:
    from pagefleet.client import Client
    from pagefleet.schemas.batches import BatchView, Estimate
    from pagefleet.schemas.options import Options

app = typer.Typer(no_args_is_help=True, help="Read every file under an S3 prefix, within a budget.")
Id = Annotated[str, typer.Argument(metavar="ID", hidden=True)]
Budget = Annotated[float | None, typer.Option(metavar="USD", help="Stop before the estimated GPU cost reaches this.")]
Wait = Annotated[bool, typer.Option("--wait", help="Watch the batch until it stops, and exit with its status.")]
Timeout = Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long to watch. The batch keeps running.")]
Out = Annotated[str | None, typer.Option(metavar="S3_PREFIX", help="Where in the documents bucket the results go.")]
Sample = Annotated[
    int | None, typer.Option(metavar="N", help="Read only N files at random, and project the cost of them all.")
]
_MONTH = 30 * flags.DAY


@app.command()
@flags.options_from(flags.READ)
def start(
    source: Annotated[str, typer.Argument(metavar="S3_PREFIX", hidden=True)],
    options: "Options",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate time and cost. No GPU starts.")] = False,
    sample: Sample = None,
    budget: Budget = None,
    out: Out = None,
    wait: Wait = False,
    api: flags.Api = None,
    as_json: flags.Json = False,
    timeout: Timeout = _MONTH,
) -> None:
    """Start a batch, and print its id.

    S3_PREFIX is like s3://bucket/prefix. Starting the same batch again reads only new, changed or unfinished files.
    """
    with flags.connect(api) as client:
        batch = client.start_batch(
            source, out=out, budget_usd=budget, dry_run=dry_run, sample=sample, **options.arguments()
        )
        _show(client, batch, as_json, timeout if wait or dry_run or sample else None)


@app.command()
def watch(batch: Id, api: flags.Api = None, as_json: flags.Json = False, timeout: Timeout = _MONTH) -> None:
    """Show a batch's progress and cost until it stops."""
    with flags.connect(api) as client:
        raise typer.Exit(_watch(client, client.batch(batch), timeout, as_json))


@app.command("list")
def list_batches(key: flags.Key = None, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """List this API key's latest batches."""
    with flags.connect(api) as client:
        for batch in client.batches(key=key):
            print_json(batch) if as_json else print_lines(f"{batch.id}  {batch.source}  {_summary(batch)}")


@app.command()
def pause(batch: Id, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Pause a batch.

    No more pages are sent to workers. Pages that are already being read are finished.
    """
    with flags.connect(api) as client:
        _show(client, client.pause_batch(batch), as_json, None)


@app.command()
def resume(
    batch: Id,
    budget: Budget = None,
    wait: Wait = False,
    api: flags.Api = None,
    as_json: flags.Json = False,
    timeout: Timeout = _MONTH,
) -> None:
    """Resume a paused batch, or raise its budget."""
    with flags.connect(api) as client:
        _show(client, client.resume_batch(batch, budget_usd=budget), as_json, timeout if wait else None)


@app.command()
def cancel(batch: Id, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Cancel a batch, and write the report of what was read."""
    with flags.connect(api) as client:
        _show(client, client.cancel_batch(batch), as_json, None)


@app.command()
@flags.options_from(flags.BATCH_REDO)
def redo(
    batch: Id,
    options: "Options",
    budget: Budget = None,
    wait: Wait = False,
    api: flags.Api = None,
    as_json: flags.Json = False,
    timeout: Timeout = _MONTH,
) -> None:
    """Read a batch's flagged pages again, and update its report."""
    with flags.connect(api) as client:
        redone = client.redo_batch(batch, budget_usd=budget, **options.arguments())
        _show(client, redone, as_json, timeout if wait else None)


@app.command()
@flags.options_from(flags.EXPORT)
def export(
    batch: Id,
    options: "Options",
    wait: Wait = False,
    api: flags.Api = None,
    as_json: flags.Json = False,
    timeout: Timeout = _MONTH,
) -> None:
    """Write more formats of a finished batch's files. No page is read."""
    with flags.connect(api) as client:
        exporting = client.export_batch(batch, options.formats or [], password=options.password)
        _show(client, exporting, as_json, timeout if wait else None)


@app.command()
def download(
    batch: Id,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Each file's results go to DIR/NAME/.")] = Path("results"),
    api: flags.Api = None,
) -> None:
    """Download a finished batch's report and results.

    It prints their folders.
    """
    from pagefleet.run.batch_download import download_report, result_folders
    from pagefleet.run.downloads import download_into

    errors = ItemErrors()
    with flags.connect(api) as client, errors.reported_for(f"{batch}:"):
        for name, job_id, folder in result_folders(download_report(client, batch, out), out):
            with errors.reported_for(f"{name}:"):
                download_into(folder, partial(client.fetch, job_id))
                print_lines(str(folder))
    raise typer.Exit(errors.status)


@app.command()
def delete(batch: Id, api: flags.Api = None, as_json: flags.Json = False, timeout: flags.Timeout = flags.DAY) -> None:
    """Delete a finished batch.

    Its jobs, their results and its report go too. The files that it read are not deleted.
    """
    with flags.connect(api) as client:
        watch_erasure(client, client.delete_batch(batch), timeout, as_json)


def _show(client: "Client", batch: "BatchView", as_json: bool, watch_seconds: int | None) -> None:
    if not as_json:
        print_lines(batch.id)
    if watch_seconds is not None:
        raise typer.Exit(_watch(client, batch, watch_seconds, as_json))
    if as_json:
        print_json(batch)
    else:
        print_message(f"{_summary(batch)}. To watch it: pagefleet batch watch {batch.id}")


def _watch(client: "Client", batch: "BatchView", seconds: int, as_json: bool) -> int:
    last_line = ""

    def show(seen: "BatchView") -> None:
        nonlocal batch, last_line
        batch = seen
        if not batch.estimate and (line := _summary(batch)) != last_line:
            print_message(last_line := line)

    advice = f"The batch keeps running. To cancel it: pagefleet batch cancel {batch.id}"
    with if_interrupted(advice), suppress(WaitTimeoutError):
        client.wait(batch, timeout=seconds, on_poll=show)
    if as_json:
        print_json(batch)
    elif batch.estimate:
        print_lines(*_estimate_lines(batch.estimate))
    elif batch.projection:
        print_lines(*projection_lines(batch.projection))
        print_message("To read the other files, start the batch again without --sample.")
    elif batch.sample and batch.files_total == 0:
        print_message("There is no unread file to take a sample of.")
    if batch.report:
        print_message(f"The results are in {batch.out}, and the report is in its folder _report/.")
    if batch.status == "over_budget":
        print_message(f"To continue: pagefleet batch resume {batch.id} --budget USD")
    return exit_status([batch.status])


def _summary(batch: "BatchView") -> str:
    parts = [
        f"{with_spaces(batch.status)}: {_file_counts(batch)}",
        batch.sample and "a sample",
        batch.files_unchanged and f"{batch.files_unchanged:,} unchanged",
        f"{batch.pages_done:,} pages",
        batch.status == "running" and batch.pages_per_second and f"{batch.pages_per_second:g} per second",
        batch.seconds_left and f"{timedelta(seconds=batch.seconds_left)} left",
        f"an estimated ${batch.spent_usd:,.2f} spent" + (f" of ${batch.budget_usd:,.2f}" if batch.budget_usd else ""),
        *(reason.message for reason in (batch.waiting, batch.error) if reason),
    ]
    return "; ".join(str(part) for part in parts if part)


def _file_counts(batch: "BatchView") -> str:
    """After a status that is also a file's outcome, the count is of the files that have it."""
    counts, total = dict(batch.files), "?" if batch.files_total is None else f"{batch.files_total:,}"
    if batch.status in counts:
        files = f"{counts.pop(batch.status):,} of {total} files"
    else:
        files = f"finished {sum(counts.values()):,} of {total} files"
    others = ", ".join(f"{count:,} {with_spaces(outcome)}" for outcome, count in counts.items())
    return f"{files} ({others})" if others else files


def _estimate_lines(estimate: "Estimate") -> Iterator[str]:
    yield f"Files: {estimate.files:,} ({estimate.bytes / 1e9:,.2f} GB), of which {estimate.sampled} were opened"
    yield f"Pages to read: {estimate.pages:,}, give or take {estimate.pages_error:,}"
    yield f"Time: about {timedelta(seconds=estimate.seconds)}"
    yield f"Cost: an estimated ${estimate.gpu_usd:,.2f} for the GPUs and ${estimate.aws_usd:,.2f} for AWS"
    if estimate.refused:
        yield "Would not be read: " + ", ".join(f"{count:,} {code}" for code, count in estimate.refused.items())
        yield from (f"  {one.name}: {one.reason.code}: {one.reason.message}" for one in estimate.refused_files)
    yield "Assumptions:"
    yield from (f"  {assumption}" for assumption in estimate.assumptions)
