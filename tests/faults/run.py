"""`make test-faults`: many seeded runs, each of which asserts the promise."""

import argparse
import os
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import tests.conftest  # noqa: F401 - it keeps this process on loopback
from tests.faults import scenario, sequences


def try_seed(seed):
    try:
        return scenario.run(seed) + sequences.run(seed)
    except Exception:  # noqa: BLE001
        print(f"Seed {seed} failed:\n{traceback.format_exc(-3)}", file=sys.stderr)
        return Counter({"failed seeds": 1})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=250)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    first, *others = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with ProcessPoolExecutor(os.cpu_count()) as processes:
        tally = processes.submit(try_seed, first).result()  # Alone, since it may have to synthesise the stack.
        tally = sum(processes.map(try_seed, others), tally)
    print(f"{arguments.seeds} seeds:", ", ".join(f"{count:,} {name}" for name, count in sorted(tally.items())))
    sys.exit(bool(tally["failed seeds"]))
