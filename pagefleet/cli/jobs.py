"""`pagefleet jobs`: a deployment's jobs, one step at a time."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from pagefleet.cli import flags
from pagefleet.cli.exits import JOBS_GO_ON, SOME_FAILED, WRONG_FOR_ALL, exit_status, if_interrupted
from pagefleet.cli.printing import print_json, print_lines, say, words
from pagefleet.client import Client
from pagefleet.errors import PagefleetError, WaitTimeoutError
from pagefleet.run.inputs import find_inputs
from pagefleet.schemas.jobs import JobView, parse_job_id

app = typer.Typer(no_args_is_help=True, help="Submit, list, wait for, fetch, cancel, redo and delete jobs.")
Ids = Annotated[list[str], typer.Argument(metavar="ID...")]


@app.command()
def submit(
    sources: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders, or s3://bucket/key.")],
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
) -> None:
    """Send files, and print each one's job id without waiting."""
    options = flags.options(locals()).arguments()
    paths = [Path(source) for source in sources if not source.startswith("s3://")]
    named: list[tuple[Path | str, str | None]] = [(one, None) for one in sources if one.startswith("s3://")]
    named += [(file.path, file.name) for file in (find_inputs(paths, None) if paths else [])]
    refusals = _Refusals()
    with Client(api) as client, if_interrupted(JOBS_GO_ON):
        for source, name in named:
            with refusals.of(f"{name or source}: not sent."):
                job = client.submit(source, name=name, **options)
                print_json(job) if as_json else print_lines(job.id)
    raise typer.Exit(refusals.status)


@app.command("list")
def list_jobs(
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many; 0 is all.")] = 20,
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """List this key's jobs, newest first."""
    with Client(api) as client:
        for job in islice(client.jobs(), limit or None):
            _show(job, as_json)


@app.command()
def show(jobs: Ids, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Show each job's status, pages, and why it waits or failed."""
    _for_each(api, jobs, lambda client, job: _show(client.job(job), as_json))


@app.command()
def wait(jobs: Ids, timeout: flags.Timeout = flags.DAY, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Wait for jobs. Exit status: 0 complete, 3 some need review, 1 some failed or are not done in time."""
    deadline, statuses = time.monotonic() + timeout, []

    def wait_for(client: Client, job_id: str) -> None:
        try:
            job = client.wait(job_id, timeout=max(0, deadline - time.monotonic()))
        except WaitTimeoutError:
            say(f"{job_id} was not done within --timeout. It goes on.")
            job = client.job(job_id)
        _show(job, as_json)
        statuses.append("failed" if job.export_errors or job.redo_error else job.status)

    with if_interrupted(JOBS_GO_ON):
        _for_each(api, jobs, wait_for)
    raise typer.Exit(exit_status(statuses))


@app.command()
def download(
    jobs: Ids,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Each job's files go to DIR/ID/.")] = Path("results"),
    api: flags.Api = None,
) -> None:
    """Save finished jobs' files, and print their paths."""
    _for_each(api, jobs, lambda client, job: print_lines(*map(str, client.download(job, out / job))))


@app.command()
def cancel(jobs: Ids, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """Stop jobs, and keep the pages that were read."""
    _for_each(api, jobs, lambda client, job: _show(client.cancel(job), as_json))


@app.command()
def redo(
    jobs: Ids,
    model: flags.Model = None,
    formats: flags.Formats = None,
    pages: flags.RedoPages = None,
    password: flags.Password = None,
    max_tokens: flags.MaxTokens = None,
    max_continuations: flags.MaxContinuations = None,
    context_tokens: flags.ContextTokens = None,
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """Have jobs' flagged pages read again, without waiting."""
    options = flags.options(locals()).arguments()
    _for_each(api, jobs, lambda client, job: _show(client.redo(job, **options), as_json))


@app.command()
def delete(jobs: Ids, api: flags.Api = None) -> None:
    """Erase jobs, with their uploads and results."""
    _for_each(api, jobs, Client.delete)


class _Refusals:
    """One file or job that is refused stops no other."""

    status = 0

    @contextmanager
    def of(self, subject: str) -> Iterator[None]:
        try:
            yield
        except PagefleetError as error:
            if error.code in WRONG_FOR_ALL:
                raise
            self.status = SOME_FAILED
            say(f"{subject} {error.code}: {error}")


def _for_each(api: str | None, jobs: list[str], act: Callable[[Client, str], None]) -> None:
    ids, refusals = [parse_job_id(job) for job in jobs], _Refusals()
    with Client(api) as client:
        for job_id in ids:
            with refusals.of(f"{job_id}:"):
                act(client, job_id)
    if refusals.status:
        raise typer.Exit(refusals.status)


def _show(job: JobView, as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    pages = f"{job.pages.done}/{'?' if job.pages.total is None else job.pages.total}"
    reasons = [job.waiting, job.error, job.redo_error, *job.export_errors.values()]
    print_lines(
        f"{job.id}  {job.created_at:%Y-%m-%d %H:%M}  {words(job.status):<15}  {pages:>9}  {job.name}",
        *(f"  {reason.code}: {reason.message}" for reason in reasons if reason),
        *(f"  {flag}: pages {numbers}" for flag, numbers in job.flags.items()),
    )
