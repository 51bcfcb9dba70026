"""Whether the fleets can outrun the pipeline. The figures are from `make bench-throughput`: see docs/throughput.md."""

import math
from collections.abc import Iterator

from pagefleet.cloud.names import CONSUMERS, MODEL_PAGES_A_SECOND
from pagefleet.config import Config, FleetConfig
from pagefleet.documents.lambda_resources import MB_PER_CORE

# The highest throughput that has been reported for one GPU, with surya.
_FASTEST_PAGES_A_SECOND = 5.35
# For each invocation that a queue may have at once, with a whole core: in ten-page files, and in one-page files.
_PAGES_A_SECOND, _FILES_A_SECOND = 31, 15
# RunPod takes 100 jobs a second for an endpoint, and not every job is full.
_JOBS_A_SECOND = 80
_MOST_PAGES_A_JOB = 10


def _pages_a_second(fleet: FleetConfig) -> float:
    is_known = "seconds_per_page" in fleet.model_fields_set
    return fleet.max_workers * (1 / fleet.seconds_per_page if is_known else _FASTEST_PAGES_A_SECOND)


def capacity_warnings(config: Config) -> Iterator[str]:
    speeds = {name: _pages_a_second(model.fleet) for name, model in config.models.items()}
    speed, core_share = sum(speeds.values()), min(1, config.lambda_memory_mb / MB_PER_CORE)
    pages, files = (one * core_share * config.lambdas_per_queue for one in (_PAGES_A_SECOND, _FILES_A_SECOND))
    if speed > files:
        shares = len(CONSUMERS) + bool(config.webhooks) + 1
        waiting_calls = config.mistral.waiting_calls if config.mistral else 0
        enough = math.ceil(speed / (_FILES_A_SECOND * core_share)) * shares + waiting_calls
        more_memory = f", or raise lambda_memory_mb to {MB_PER_CORE}" if core_share < 1 else ""
        yield (
            f"The workers may read {speed:.0f} pages a second, but lambda_concurrency = {config.lambda_concurrency} "
            f"passes about {pages:.0f} in ten-page files and {files:.0f} in one-page files. "
            f"Raise it to {enough} within your AWS quota{more_memory}. If the workers are slower, set seconds_per_page."
        )
    for name, model in config.models.items():
        if (enough := math.ceil(speeds[name] / _JOBS_A_SECOND)) > model.fleet.pages_per_job:
            yield (
                f"The workers of {name} may read {speeds[name]:.0f} pages a second, but RunPod takes 100 jobs "
                f"a second. Set its fleet's pages_per_job to {min(enough, _MOST_PAGES_A_JOB)}."
            )
        if speeds[name] > MODEL_PAGES_A_SECOND:
            yield (
                f"The workers of {name} may read {speeds[name]:.0f} pages a second, but one model passes at most "
                f"{MODEL_PAGES_A_SECOND}. Divide them among several models with the same engine."
            )
