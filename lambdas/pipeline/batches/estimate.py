"""A dry run: what a batch would read, and what that would cost. It opens a sample of the files, and starts no GPU."""

import math
import statistics
import time
from collections import Counter

from lambdas.model.batch import Batch, Progress, Sampled
from lambdas.pipeline.assemble.export import scratch_folder
from lambdas.pipeline.assemble.publish import shared_result
from lambdas.pipeline.batches.aws_cost import AwsCost
from lambdas.pipeline.batches.gpu_cost import GpuCost
from lambdas.pipeline.batches.listing import name_refusal
from lambdas.pipeline.reprocess.plan import unread_pages
from lambdas.services import Services
from pagefleet.cloud.names import TIMEOUT_SECONDS
from pagefleet.documents import file_sha256, pages_to_read
from pagefleet.documents.sandboxed import open_sandboxed
from pagefleet.errors import DocumentError
from pagefleet.schemas.batches import Estimate

_WORKING_SECONDS = 120
_LAST_FILE_SECONDS = TIMEOUT_SECONDS["assemble"] - 90


def estimate(services: Services, batch: Batch, progress: Progress) -> None:
    stop_at = time.monotonic() + _WORKING_SECONDS
    for sampled in progress.sample if progress.is_counted else ():
        if sampled.pages is None and time.monotonic() < stop_at:
            try:
                sampled.pages = _pages_to_read(services, batch, sampled.key)
            except DocumentError as error:
                sampled.pages, sampled.refusal = 0, error.code
                name_refusal(progress, batch.name_of(sampled.key), error.reason)
    if progress.is_counted and all(sampled.pages is not None for sampled in progress.sample):
        progress.estimate, progress.is_over = _scaled_up(services, batch, progress, progress.sample), True
        progress.sample, progress.refused_files = [], []


def _pages_to_read(services: Services, batch: Batch, key: str) -> int:
    if (file := services.files.look_up(batch.bucket, key)) is None:
        raise DocumentError("source_unreadable", "The stack may not read this file, or it has been deleted.")
    settings = services.config.settings_for(batch.options)
    password = services.files.password_of(batch.id) if batch.has_password else None
    with scratch_folder() as folder:
        services.files.download(file, folder / "source")
        resources = services.invocation.resources(_LAST_FILE_SECONDS)
        with open_sandboxed(folder / "source", services.config.limits, password, resources) as document:
            wanted = pages_to_read(document, settings.pages)
        existing = shared_result(services.files, batch.result_prefix(batch.name_of(key)))
        if existing and batch.options.reuse is not False:
            wanted = unread_pages(services, existing, file_sha256(folder / "source"), settings, wanted, folder)
    return len(wanted)


def _scaled_up(services: Services, batch: Batch, progress: Progress, sample: list[Sampled]) -> Estimate:
    counts = [one.pages or 0 for one in sample]
    candidates = progress.files_total - progress.unchanged - sum(progress.refused.values())
    weight = candidates / max(1, len(sample))
    pages = round(weight * sum(counts))
    spread = statistics.stdev(counts) if len(counts) > 1 else 0
    # A sample whose files are all alike still says little of the rest.
    error = max(2 * spread * math.sqrt(weight * (candidates - len(sample))), weight * (candidates > len(sample)))
    found = Counter(one.refusal for one in sample if one.refusal)
    refused = Counter(progress.refused) + Counter({code: round(weight * count) for code, count in found.items()})

    model = services.config.settings_for(batch.options).model
    fleet, snapshot = services.config.models[model].fleet, services.fleets.get(model).state.snapshot
    rounds, one_round = math.ceil(pages / fleet.pages_per_worker), snapshot.expected_page_latency(fleet)
    bytes_to_read = progress.bytes_total * candidates / max(1, progress.files_total)
    gpus = GpuCost(fleet, pages, snapshot.boot_seconds)
    workers, seconds = gpus.workers, gpus.seconds(rounds * one_round)
    origin = "as its workers last reported" if snapshot.is_measured else "by the fleet's seconds_per_page"
    aws = AwsCost(pages, bytes_to_read, seconds, workers, snapshot.warm, model not in services.models_outside_ecr)
    return Estimate(
        files=progress.files_total,
        bytes=progress.bytes_total,
        sampled=len(sample),
        pages=pages,
        pages_error=math.ceil(error),
        refused=dict(refused),
        refused_files=progress.refused_files,
        seconds=seconds,
        gpu_usd=gpus.usd(rounds * one_round),
        aws_usd=round(aws.usd, 2),
        assumptions=[
            f"A page takes {one_round / fleet.pages_per_worker:.2f} s of a {model} worker, {origin}.",
            f"{workers} workers at ${3600 * fleet.usd_per_second:.2f} an hour each boot once.",
            f"A boot takes {snapshot.boot_seconds:.0f} s.",
            *aws.assumptions(),
            f"{progress.unchanged:,} files were read before, and count no pages.",
            "Fallbacks, duplicates and text layers are not counted.",
            "A few very long files that the sample missed can put the pages beyond the stated error.",
        ],
    )
