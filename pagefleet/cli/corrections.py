"""`pagefleet correct`, `accept`, `withdraw` and `blocks`. A command's docstring is its help."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pagefleet.cli import flags
from pagefleet.errors import UsageError

app = typer.Typer()
Result = Annotated[str, Argument(metavar="RESULT", hidden=True)]
Page = Annotated[int, Option(min=1, metavar="N", help="The page's number.")]
By = Annotated[str | None, Option(metavar="NAME", help="The reviewer. By default, your user name or API key.")]
Version = Annotated[str | None, Option("--if-version", metavar="TEXT", help="Only if the page still has this version.")]
Password = Annotated[str | None, Option(metavar="TEXT", help="The password of an encrypted scan.")]


@app.command()
def blocks(result: Result, page: Page, api: flags.Api = None, as_json: flags.Json = False) -> None:
    """List a page's numbered blocks, its edits and its version.

    RESULT is a result's folder, or the id of a job at a deployment.
    """
    from pagefleet.cli.reviewed_page import Target, show

    show(Target(result, page, api), as_json)


@app.command()
def correct(
    result: Result,
    page: Page,
    text: Annotated[str, Option(metavar="TEXT", help="The right text. In a table, tabs divide the cells.")],
    block: Annotated[int | None, Option(min=1, metavar="K", help="The block's number, from 1.")] = None,
    row: Annotated[int | None, Option(min=1, metavar="N", help="With --column, correct one cell of a table.")] = None,
    column: Annotated[int | None, Option(min=1, metavar="N", help="The cell's column, from 1.")] = None,
    add: Annotated[bool, Option("--add", help="Add missed text as block K, or as the last block.")] = False,
    bbox: Annotated[str | None, Option(metavar="L,T,R,B", help="Where the added text is printed, in pixels.")] = None,
    by: By = None,
    version: Version = None,
    source: flags.Source = None,
    password: Password = None,
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """Correct a block or a table's cell, or add missed text.

    RESULT is a result's folder, or the id of a job at a deployment. The page becomes ok, so check all of it.
    `pagefleet blocks` gives the numbers.
    """
    from pagefleet.schemas.reviews import correction

    change = correction(text, {"block": block, "row": row, "column": column, "add": add, "bbox": _box(bbox)})
    _review(result, page, change, by, version, source, password, api, as_json)


@app.command()
def accept(
    result: Result,
    page: Page,
    by: By = None,
    version: Version = None,
    source: flags.Source = None,
    password: Password = None,
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """Mark a page as checked, which makes it ok.

    RESULT is a result's folder, or the id of a job at a deployment.
    """
    _review(result, page, {"action": "accept"}, by, version, source, password, api, as_json)


@app.command()
def withdraw(
    result: Result,
    page: Page,
    edit: Annotated[int | None, Option(min=1, metavar="N", help="One edit. By default, the whole review.")] = None,
    by: By = None,
    version: Version = None,
    source: flags.Source = None,
    password: Password = None,
    api: flags.Api = None,
    as_json: flags.Json = False,
) -> None:
    """Withdraw a page's corrections or its acceptance.

    RESULT is a result's folder, or the id of a job at a deployment.
    """
    _review(result, page, {"action": "withdraw", "edit": edit}, by, version, source, password, api, as_json)


def _review(
    result: str,
    page: int,
    change: dict[str, object],
    by: str | None,
    version: str | None,
    source: Path | None,
    password: str | None,
    api: str | None,
    as_json: bool,
) -> None:
    from pagefleet.cli.reviewed_page import Target, send
    from pagefleet.schemas.reviews import one_change

    raise typer.Exit(send(Target(result, page, api, source, password), one_change(change, by, version), as_json))


def _box(text: str | None) -> tuple[int, int, int, int] | None:
    if text is None:
        return None
    try:
        left, top, right, bottom = map(int, text.replace(",", " ").split())
    except ValueError:
        raise UsageError("invalid_options", "--bbox takes four whole numbers: left, top, right and bottom.") from None
    return left, top, right, bottom
