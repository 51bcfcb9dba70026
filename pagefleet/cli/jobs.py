"""`pagefleet jobs`: a deployment's jobs, one step at a time. A command's docstring is its help."""

import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pagefleet.cli import flags
from pagefleet.cli.erasing import watch_erasure
from pagefleet.cli.exits import JOBS_KEEP_RUNNING, SOME_FAILED, exit_status, if_interrupted
from pagefleet.cli.item_errors import ItemErrors
from pagefleet.cli.printing import print_json, print_lines, print_message, with_spaces
from pagefleet.errors import WaitTimeoutError

if TYPE_CHECKING:
    from pagefleet.client import Client
    from pagefleet.client.operator import Operator
    from pagefleet.schemas.jobs import JobView
    from pagefleet.schemas.options import Options

app = typer.Typer(no_args_is_help=True, help="Submit and manage jobs at a deployment.")
Ids = Annotated[list[str], typer.Argument(metavar="ID", hidden=True)]
Sha256 = Annotated[str | None, typer.Option("--sha256", metavar="HASH", help="The SHA-256 hash of the file.")]


@app.command()
@flags.options_from(flags.READ)
def submit(
    sources: Annotated[list[str], typer.Argument(metavar="PATH", hidden=True)],
    options: "Options",
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """Submit files, and print their job ids without waiting.

    Each PATH is a file, a folder, or s3://bucket/key.
    """
    from pagefleet.run.inputs import find_inputs

    paths = [Path(source) for source in sources if not source.startswith("s3://")]
    named: list[tuple[Path | str, str | None]] = [(one, None) for one in sources if one.startswith("s3://")]
    named += [(file.path, file.name) for file in (find_inputs(paths, None) if paths else [])]
    errors = ItemErrors()
    with flags.connect(api) as client, if_interrupted(JOBS_KEEP_RUNNING):
        for source, name in named:
            with errors.reported_for(f"{name or source}: not sent."):
                job = client.submit(source, name=name, **options.arguments())
                print_json(job) if as_json else print_lines(job.id)
    raise typer.Exit(errors.status)


@app.command("list")
def list_jobs(
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many jobs to list. 0 lists all.")] = 20,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="Only jobs with this in their name.")] = None,
    status: Annotated[str | None, typer.Option(metavar="LIST", help="Only jobs with one of these statuses.")] = None,
    sha256: Sha256 = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only jobs with this pair. Repeatable.")
    ] = None,
    key: flags.Key = None,
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """List this API key's jobs, newest first."""
    from pagefleet.schemas.metadata import parse_pairs

    with flags.connect(api) as client:
        found = client.jobs(name=name, status=status, sha256=sha256, metadata=parse_pairs(metadata), key=key)
        for job in islice(found, limit or None):
            _show(job, as_json)


@app.command()
def show(jobs: Ids, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Show jobs' status, progress and reason codes."""
    _for_each(api, jobs, lambda client, job: _show(client.job(job), as_json))


@app.command()
def wait(jobs: Ids, timeout: flags.Timeout = flags.DAY, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Wait for jobs to finish.

    Exit status: 0 if every job is complete, 3 if some need review, 1 if some failed or did not finish in time.
    """
    deadline, statuses = time.monotonic() + timeout, []

    def wait_for(client: "Client", job_id: str) -> None:
        try:
            job = client.wait(job_id, timeout=max(0, deadline - time.monotonic()))
        except WaitTimeoutError:
            print_message(f"{job_id} did not finish within --timeout. It keeps running.")
            job = client.job(job_id)
        _show(job, as_json)
        statuses.append("failed" if job.export_errors or job.redo_error else job.status)

    with if_interrupted(JOBS_KEEP_RUNNING):
        _for_each(api, jobs, wait_for)
    raise typer.Exit(exit_status(statuses))


@app.command()
def download(
    jobs: Ids,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Each job's files go to DIR/ID/.")] = Path("results"),
    api: flags.Api = None,
) -> None:
    """Download finished jobs' files, and print their paths."""
    from pagefleet.run.downloads import download_into

    def save(client: "Operator", job: str) -> None:
        print_lines(*map(str, download_into(out / job, partial(client.fetch, job))))

    _for_each(api, jobs, save)


@app.command()
def cancel(jobs: Ids, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Cancel jobs, and keep the pages that were read."""
    _for_each(api, jobs, lambda client, job: _show(client.cancel(job), as_json))


@app.command()
@flags.options_from(flags.REDO)
def redo(jobs: Ids, options: "Options", api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Read jobs' flagged pages again, without waiting."""
    _for_each(api, jobs, lambda client, job: _show(client.redo(job, **options.arguments()), as_json))


@app.command()
@flags.options_from(flags.EXPORT)
def export(jobs: Ids, options: "Options", api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Write more formats of finished jobs, without waiting."""
    formats, password = options.formats or [], options.password
    _for_each(api, jobs, lambda client, job: _show(client.export(job, formats, password=password), as_json))


@app.command()
def delete(jobs: Ids, api: flags.Api = None) -> None:
    """Delete jobs, with their uploads and results."""
    _for_each(api, jobs, lambda client, job: client.delete(job))


@app.command()
def erase(
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="The document's whole name, as listed.")] = None,
    sha256: Sha256 = None,
    timeout: flags.Timeout = flags.DAY,
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """Erase a document from every job and batch that has it.

    Give --name or --sha256. The exit status is 1 if nothing was found.
    """
    with flags.connect(api) as client:
        erasure = watch_erasure(client, client.erase(name=name, sha256=sha256), timeout, as_json)
    if not (erasure.jobs or erasure.rows or erasure.uploads):
        print_message("This API key has no such document. `pagefleet jobs list --name TEXT` finds its whole name.")
        raise typer.Exit(SOME_FAILED)


def _for_each(api: str | None, jobs: list[str], act: Callable[["Operator", str], None]) -> None:
    from pagefleet.schemas.jobs import parse_job_id

    ids, errors = [parse_job_id(job) for job in jobs], ItemErrors()
    with flags.connect(api) as client:
        for job_id in ids:
            with errors.reported_for(f"{job_id}:"):
                act(client, job_id)
    if errors.status:
        raise typer.Exit(errors.status)


def _show(job: "JobView", as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    pages = f"{job.pages.done}/{'?' if job.pages.total is None else job.pages.total}"
    reasons = [job.waiting, job.error, job.redo_error, *job.export_errors.values()]
    print_lines(
        f"{job.id}  {job.created_at:%Y-%m-%d %H:%M}  {with_spaces(job.status):<15}  {pages:>9}  {job.name}",
        *(f"  {key}={value}" for key, value in job.metadata.items()),
        *(f"  {reason.code}: {reason.message}" for reason in reasons if reason),
        *(f"  {flag}: pages {numbers}" for flag, numbers in job.flags.items()),
    )
