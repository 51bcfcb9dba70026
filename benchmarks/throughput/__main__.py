"""`make bench-throughput`: the real handlers on a model of AWS and RunPod, in virtual time. See docs/throughput.md."""

import argparse
from pathlib import Path

from benchmarks.throughput import check, runs
from benchmarks.throughput.functions import Functions
from benchmarks.throughput.runs import Setup
from devstack.samples.files import CORPUS

_RAISED = Setup(60, 100, (("pages_per_job", 5),))
# Each has a few more pages than its fleet can read. A batch is measured for longer, since it is fed in steps.
_BACKLOGS = {
    "default": (Setup(), 10, 200, (20, 50)),
    "default-one": (Setup(), 1, 1800, (20, 50)),
    "default-batch": (Setup(), 1, 4000, (60, 120)),
    "ten": (Setup(18), 10, 500, (25, 45)),
    "one": (Setup(18), 1, 4000, (25, 45)),
    "large-ten": (_RAISED, 10, 2400, (25, 65)),
    "large-one": (_RAISED, 1, 16_000, (25, 40)),
    "large-long": (_RAISED, 10_000, 8, (25, 65)),
    "large-longest": (_RAISED, 10_000, 1, (25, 65)),
}


def _calls(verbose: bool) -> None:
    print("| Files in the inbox | Calls for each file | AWS's dollars for 1,000 pages |\n|---|---|---|")
    for pages, files in ((1, 300), (10, 100)):
        calls, dollars = runs.whole_files(pages, files)
        scale = 1000 / (pages * files)
        print(f"| {files:,} of {pages} | {calls.total() / files:.1f} | {sum(dollars.values()) * scale:.4f} |")
        for name, count in sorted(calls.items()) if verbose else ():
            print(f"|   {name} | {count / files:.2f} | |")
        for name, usd in dollars.items() if verbose else ():
            print(f"|   {name} | | {usd * scale:.4f} |")
    print()


def _latency() -> None:
    print("| A job over HTTPS, on a warm fleet | Seconds |\n|---|---|")
    print(f"| One page, outside its worker | {runs.overhead():.1f} |")
    for behind in (None, "inbox", "batch"):
        seconds = runs.interactive(behind=behind)
        shown = f"{seconds:.1f}" if seconds < runs.LONGEST_WAIT else f"Over {runs.LONGEST_WAIT}"
        print(f"| Ten pages, {f'behind 100,000 {behind} files' if behind else 'alone'} | {shown} |", flush=True)
    print()


def _backlogs(names: list[str]) -> None:
    print(
        "| Lambdas | Workers | Work | Pages a second | Slots busy | Limited by | `status` says |\n" + "|---" * 7 + "|"
    )
    for name in names:
        setup, pages, files, seconds = _BACKLOGS[name]
        as_batch = name.endswith("batch")
        found = runs.steady(setup, pages, files, seconds, as_batch=as_batch)
        work = f"{files:,} of {pages:,} pages, {'as a batch' if as_batch else 'in the inbox'}"
        figures = f"{found.pages_a_second:.1f} | {found.busy:.1%} | {found.limit} | {found.status}"
        print(f"| {setup.lambda_concurrency} | {setup.workers} | {work} | {figures} |", flush=True)


def main() -> None:
    parts = ["calls", "latency", *_BACKLOGS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Some of: {', '.join(parts)}. The default is all.")
    parser.add_argument("--verbose", action="store_true", help="List the calls and the cost by kind.")
    parser.add_argument("--check", action="store_true", help="Only compare the model with real botocore on loopback.")
    parser.add_argument("--scans", type=Path, default=CORPUS / "accuracy", help="A folder with JPEG scans for --check.")
    parser.add_argument("--cpu", type=float, default=1, help="Multiply every CPU time by this, for a slower processor.")
    arguments = parser.parse_args()
    Functions.cpu_factor = arguments.cpu
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"There is no part {', '.join(sorted(unknown))}.")
    if arguments.check:
        if not (scans := [path.read_bytes() for path in sorted(arguments.scans.glob("*.jpg"))]):
            parser.error(f"There is no .jpg file in {arguments.scans}. Name a folder with --scans.")
        check.compare(scans)
        return
    parts = arguments.parts or parts
    if "calls" in parts:
        _calls(arguments.verbose)
    if "latency" in parts:
        _latency()
    if backlogs := [name for name in parts if name in _BACKLOGS]:
        _backlogs(backlogs)


if __name__ == "__main__":
    main()
