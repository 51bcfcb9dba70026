"""Scale-out in virtual time, compared with the ideal and two other scaling policies. See docs/scaling.md."""

import argparse
from pathlib import Path

from benchmarks.fleet_simulation import Controlled, Ideal, Outcome
from devstack.runpod.platform import RECORDED, Delays
from pagefleet.config import FleetConfig

BURSTS = (64, 300, 1000, 2000, 3000, 5000, 10_000, 100_000, 1_000_000)
BOOT_SECONDS = (200, 720)
PLOTTED_BURST = 10_000
OURS, IDEAL = "pagefleet", "ideal"
Runs = dict[tuple[int, int], dict[str, Outcome]]


def simulate(
    fleet: FleetConfig, pages: int, boot: int, page_seconds: float = 19, delays: Delays = RECORDED
) -> dict[str, Outcome]:
    """Like the ideal, the other two policies have none of pagefleet's delays, so only their boot limit differs."""

    def with_boots(most: int) -> Outcome:
        return Ideal(fleet.model_copy(update={"max_parallel_boots": most}), pages, boot, page_seconds, delays).run()

    return {
        OURS: Controlled(fleet, pages, boot, page_seconds, delays).run(),
        IDEAL: with_boots(fleet.max_parallel_boots),
        "one boot at a time": with_boots(1),
        "no boot limit": with_boots(fleet.max_workers),
    }


def is_within_target(run: dict[str, Outcome]) -> bool:
    return run[OURS].finish - run[IDEAL].finish <= max(60, 0.05 * run[IDEAL].finish)


def print_table(runs: Runs) -> None:
    names = list(next(iter(runs.values())))
    print("Each cell: peak workers and the second that it was reached; finish time; billed GPU seconds\n")
    print(f"| Boot | Pages | {' | '.join(names)} | Later than ideal |\n|{'---|' * (len(names) + 3)}")
    for (boot, pages), run in runs.items():
        cells = [f"{one.peak[1]} at {one.peak[0]:,.0f}; {one.finish:,.0f}; {one.billed:,.0f}" for one in run.values()]
        late = f"{run[OURS].finish - run[IDEAL].finish:.0f} s{'' if is_within_target(run) else ', a miss'}"
        print(f"| {boot} s | {pages:,} | {' | '.join(cells)} | {late} |")
    ours = [run[OURS] for run in runs.values()]
    print(f"\nMost booting at once: {max(one.most_booting for one in ours)}")
    print(
        f"Most management calls a minute, over a run: {max(60 * one.management_calls / one.finish for one in ours):.1f}"
    )


def plot(runs: Runs, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 6.5), layout="constrained")
    for row, boot in zip(figure.subplots(len(BOOT_SECONDS), 3), BOOT_SECONDS, strict=True):
        size, finish, billed = row
        for name, outcome in runs[boot, PLOTTED_BURST].items():
            style = {
                "label": name,
                "linewidth": 2.5 if name == OURS else 1.2,
                "linestyle": "--" if name == IDEAL else "-",
            }
            size.step(*zip(*outcome.ready, strict=True), where="post", **style)
            for axes, measure in ((finish, "finish"), (billed, "billed")):
                shares = [
                    getattr(runs[boot, n][name], measure) / getattr(runs[boot, n][IDEAL], measure) for n in BURSTS
                ]
                axes.semilogx(BURSTS, shares, marker=".", **style)
        size.set(title=f"Ready workers: {PLOTTED_BURST:,} pages, boots of {boot} s", xlabel="seconds")
        finish.set(title="Finish time / the ideal's", xlabel="pages in the burst")
        billed.set(title="Billed GPU seconds / the ideal's", xlabel="pages in the burst")
    figure.legend(*size.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-workers", type=int, default=10)
    parser.add_argument("--page-seconds", type=float, default=19)
    parser.add_argument("--pull-seconds", type=float, default=RECORDED.pull)
    parser.add_argument("--start-seconds", type=float, default=RECORDED.start)
    parser.add_argument("--plot", type=Path, help="where to draw the figure")
    arguments = parser.parse_args()
    config = FleetConfig(max_workers=arguments.max_workers)
    waits = Delays(arguments.pull_seconds, arguments.start_seconds)
    results = {
        (boot, pages): simulate(config, pages, boot, arguments.page_seconds, waits)
        for boot in BOOT_SECONDS
        for pages in BURSTS
    }
    print_table(results)
    if arguments.plot:
        plot(results, arguments.plot)
