"""`make test-faults`: many seeded runs, each of which asserts the promise."""

import argparse
import os
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import tests.conftest  # noqa: F401 - it keeps this process on loopback
from tests.faults import scenario, sequences


def try_seed(crowd, seed):
    try:
        return scenario.run(seed, scenario.CROWDED if crowd else None, crowd) + sequences.run(seed)
    except Exception:  # noqa: BLE001
        print(f"Seed {seed} failed:\n{traceback.format_exc(-3)}", file=sys.stderr)
        return Counter({"failed seeds": 1})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=250)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--crowd", type=int, default=0, help="So many more files arrive at once in each run.")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    first, *others = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    one = partial(try_seed, arguments.crowd)
    with ProcessPoolExecutor(arguments.processes) as processes:
        tally = processes.submit(one, first).result()  # Alone, since it may have to synthesise the stack.
        tally = sum(processes.map(one, others), tally)
    print(f"{arguments.seeds} seeds:", ", ".join(f"{count:,} {name}" for name, count in sorted(tally.items())))
    sys.exit(bool(tally["failed seeds"]))
