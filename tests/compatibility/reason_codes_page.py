"""docs/reason-codes.md, as `make schemas` writes it from the registry."""

from itertools import groupby

from pagefleet.schemas.reasons import registry

_OPENING = """\
<!-- `make schemas` writes this page from pagefleet/schemas/reasons.toml. Edit that file instead. -->

# Reason codes

Every warning, error and wait has a stable `code`, and a `message` (`detail` in an API error) with the specifics. Search
this page for the code to learn what it means and what to do. A later version may add codes, so a program should accept
ones that it does not know.

**Retryable** marks a page that may come out better with the same settings. Running the same `pagefleet ocr` command
reads those pages again, and also every page whose status is `failed` or `not_read`.
"""
_GROUPS = {
    "warning": (
        "Page warnings",
        "These are in a page's `reasons`. The page's status is `suspect`, or `truncated` for `cut_off`, and its text "
        "is kept.\n`pagefleet explain` shows how the page was read.",
    ),
    "page": (
        "Failed pages",
        "These are in the `reasons` of a page that was not read. A page can also fail with `corrupt_file` or "
        "`too_large`, or\nwith a warning that left it no text. When every page fails for the same reason, that reason "
        "is also the document's `error`.",
    ),
    "document": ("Failed documents", "These are in a document's or a job's `error`."),
    "export": (
        "Exports and redo",
        "These are in `export_errors`, `export_notes` or `redo_error`, or refuse an export or a redo. If the scan "
        "could not be\nopened, one of the codes above says why.",
    ),
    "batch": ("Batches and reports", "These are in a batch's estimate, or in a report."),
    "waiting": ("Waiting jobs", "These are in a job's or a batch's `waiting`. They are not errors."),
    "scaling": (
        "Scaling limits",
        "`pagefleet status` shows one of these, or the reason why jobs wait, as what limits each model's fleet now.",
    ),
    "request": ("API errors", "These are in the `code` of an `application/problem+json` response."),
    "usage": (
        "Usage errors",
        "These are in the `code` of a `pagefleet.UsageError`. The command line prints the message.",
    ),
    "deploy": ("Deploy errors", "These stop `make deploy` or a related target, which prints the message."),
}
_STATUSES = """
## HTTP statuses

The API also answers with some codes from the other tables. API Gateway itself answers 413 for a body that is too large,
and 429 above `requests_per_second`; those responses have no code.

| Status | Codes |
|---|---|
"""


def reason_codes_page():
    page = _OPENING
    for group, codes in groupby(registry().items(), lambda item: item[1].group):
        heading, introduction = _GROUPS[group]
        page += f"\n## {heading}\n\n{introduction}\n\n| Code | Meaning | What to do |\n|---|---|---|\n"
        for code, entry in codes:
            page += f"| `{code}` | {entry.meaning} | {entry.remedy}{' **Retryable.**' * entry.retry} |\n"
    page += _STATUSES
    for status in sorted({entry.http_status for entry in registry().values()} - {None}):
        codes = [
            f"`{code}`" + (f" (`Retry-After: {entry.retry_after}`)" if entry.retry_after else "")
            for code, entry in registry().items()
            if entry.http_status == status
        ]
        page += f"| {status} | {', '.join(codes)} |\n"
    return page
