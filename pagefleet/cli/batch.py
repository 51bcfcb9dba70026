"""`pagefleet batch`: reading a whole S3 prefix at a deployment."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated

import typer

from pagefleet.cli import flags
from pagefleet.cli.exits import exit_status, if_interrupted
from pagefleet.cli.printing import print_json, print_lines, say, words
from pagefleet.client.operator import Operator
from pagefleet.schemas.batches import BatchRedo, BatchRequest, BatchResume, BatchView, Estimate
from pagefleet.schemas.validation import StrictModel

app = typer.Typer(no_args_is_help=True, help="Read a whole S3 prefix, with an estimate, a budget and a report.")
Id = Annotated[str, typer.Argument(metavar="ID")]
Budget = Annotated[float | None, typer.Option(metavar="USD", help="Stop before the GPUs have cost this much.")]
Wait = Annotated[bool, typer.Option("--wait", help="Watch it to its end, and exit with its status.")]
Timeout = Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long to watch. The batch goes on.")]
_MONTH = 30 * flags.DAY


@app.command()
def start(
    source: Annotated[str, typer.Argument(metavar="S3_PREFIX")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate. No GPU is woken.")] = False,
    budget: Budget = None,
    out: Annotated[str | None, typer.Option(metavar="S3_PREFIX", help="A folder of the documents bucket.")] = None,
    wait: Wait = False,
    model: flags.Model = None,
    formats: flags.Formats = None,
    pages: flags.Pages = None,
    password: flags.Password = None,
    max_tokens: flags.MaxTokens = None,
    max_continuations: flags.MaxContinuations = None,
    context_tokens: flags.ContextTokens = None,
    text_layer: flags.TextLayer = None,
    force: flags.Force = False,
    api: flags.Api = None,
    as_json: flags.Json = False,
    timeout: Timeout = _MONTH,
) -> None:
    """Start a batch. Starting it again reads only what is new, changed or unfinished."""
    given = {"source": source, "out": out, "options": flags.options(locals()), "budget_usd": budget, "dry_run": dry_run}
    _act(api, as_json, "", _parsed(BatchRequest, given), timeout if wait or dry_run else None)


@app.command()
def watch(batch: Id, api: flags.Api = None, as_json: flags.Json = False, timeout: Timeout = _MONTH) -> None:
    """Show its pages, rate, time left and money spent, until it ends or stops."""
    with Operator(api) as client:
        raise typer.Exit(_watch(client, batch, timeout, as_json))


@app.command("list")
def list_batches(api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Show this key's latest batches."""
    with Operator(api) as client:
        for batch in client.batches():
            print_json(batch) if as_json else print_lines(f"{batch.id}  {batch.source}  {_summary(batch)}")


@app.command()
def pause(batch: Id, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Send no more pages. Those that are being read are finished."""
    _act(api, as_json, f"{batch}/pause", None, None)


@app.command()
def resume(
    batch: Id,
    budget: Budget = None,
    wait: Wait = False,
    api: flags.Api = None,
    as_json: flags.Json = False,
    timeout: Timeout = _MONTH,
) -> None:
    """Go on after a pause, or with a higher budget."""
    _act(api, as_json, f"{batch}/resume", _parsed(BatchResume, {"budget_usd": budget}), timeout if wait else None)


@app.command()
def cancel(batch: Id, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """End it, and write the report of what was read."""
    _act(api, as_json, f"{batch}/cancel", None, None)


@app.command()
def redo(
    batch: Id,
    budget: Budget = None,
    wait: Wait = False,
    model: flags.Model = None,
    password: flags.Password = None,
    max_tokens: flags.MaxTokens = None,
    max_continuations: flags.MaxContinuations = None,
    context_tokens: flags.ContextTokens = None,
    api: flags.Api = None,
    as_json: flags.Json = False,
    timeout: Timeout = _MONTH,
) -> None:
    """Read just the flagged pages again, and write the report anew."""
    request = _parsed(BatchRedo, {"options": flags.options(locals()), "budget_usd": budget})
    _act(api, as_json, f"{batch}/redo", request, timeout if wait else None)


def _parsed(kind: type[StrictModel], given: object) -> StrictModel:
    return kind.parse(given, code="invalid_options", origin="Wrong option")


def _act(api: str | None, as_json: bool, path: str, request: StrictModel | None, watch_seconds: int | None) -> None:
    with Operator(api) as client:
        batch = client.post_batch(path, request)
        if not as_json:
            print_lines(batch.id)
        if watch_seconds is not None:
            raise typer.Exit(_watch(client, batch.id, watch_seconds, as_json))
    print_json(batch) if as_json else say(f"{_summary(batch)}. To watch it: pagefleet batch watch {batch.id}")


def _watch(client: Operator, batch_id: str, seconds: int, as_json: bool) -> int:
    said = ""
    with if_interrupted(f"The batch goes on. To end it: pagefleet batch cancel {batch_id}"):
        for batch in client.watch_batch(batch_id, seconds):
            if not batch.estimate and (line := _summary(batch)) != said:
                say(said := line)
            if batch.status != "running":
                break
    if as_json:
        print_json(batch)
    elif batch.estimate:
        print_lines(*_estimate_lines(batch.estimate))
    if batch.report:
        say(f"The results are in {batch.out}, and the report is in its folder _report/.")
    if batch.status == "over_budget":
        say(f"To go on: pagefleet batch resume {batch.id} --budget USD")
    return exit_status([batch.status])


def _summary(batch: BatchView) -> str:
    outcomes = ", ".join(f"{count:,} {words(outcome)}" for outcome, count in batch.files.items())
    total = "?" if batch.files_total is None else f"{batch.files_total:,}"
    parts = [
        f"{words(batch.status)}: {sum(batch.files.values()):,} of {total} files" + (outcomes and f" ({outcomes})"),
        batch.files_unchanged and f"{batch.files_unchanged:,} unchanged",
        f"{batch.pages_done:,} pages",
        batch.status == "running" and batch.pages_per_second and f"{batch.pages_per_second:g} a second",
        batch.seconds_left and f"{timedelta(seconds=batch.seconds_left)} left",
        f"an estimated ${batch.spent_usd:,.2f} spent" + (f" of ${batch.budget_usd:,.2f}" if batch.budget_usd else ""),
        *(reason.message for reason in (batch.waiting, batch.error) if reason),
    ]
    return "; ".join(str(part) for part in parts if part)


def _estimate_lines(estimate: Estimate) -> Iterator[str]:
    yield f"Files: {estimate.files:,} ({estimate.bytes / 1e9:,.2f} GB), of which {estimate.sampled} were opened"
    yield f"Pages to read: {estimate.pages:,}, give or take {estimate.pages_error:,}"
    yield f"Time: about {timedelta(seconds=estimate.seconds)}"
    yield f"Cost: an estimated ${estimate.gpu_usd:,.2f} for the GPUs and ${estimate.aws_usd:,.2f} for AWS"
    if estimate.refused:
        yield "Would not be read: " + ", ".join(f"{count:,} {code}" for code, count in estimate.refused.items())
        yield from (f"  {one.name}: {one.reason.code}: {one.reason.message}" for one in estimate.refused_files)
    yield "Assumptions:"
    yield from (f"  {assumption}" for assumption in estimate.assumptions)
