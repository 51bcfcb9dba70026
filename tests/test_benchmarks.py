"""The benchmarks are too slow to run here, but a mistake in their meter would put wrong figures in the docs."""

from itertools import count

from benchmarks.aws_meter import metering
from benchmarks.embedded_engine import accuracy_summary
from devstack.simulation.stack import open_memory_world
from tests.faults.promise import CONFIG


def test_the_accuracy_summary_counts_missed_pages_and_false_alarms():
    pages = [("a", 0.01, True), ("b", 0.01, False), ("c", 0.18, False), ("d", 0.2, True)]
    assert accuracy_summary(pages) == (
        "4 pages: mean error 10.00%; ok pages over 10%: c (18%); pages under 2% that are flagged: 1 of 2 (50.0%)"
    )


def test_the_cpu_time_of_the_process_that_opens_files_is_billed_to_split_and_assemble():
    child_cpu_seconds = count(step=1000)
    with open_memory_world(CONFIG) as world, metering(world, lambda: next(child_cpu_seconds)) as meter:
        world.finish(world.send(1))
    invocations = len(world.stack.cpu_seconds["split"]) + len(world.stack.cpu_seconds["assemble"])
    assert next(child_cpu_seconds) == 2 * 1000 * invocations
    assert meter.units["Lambda GB-seconds"] > 1000 * invocations
