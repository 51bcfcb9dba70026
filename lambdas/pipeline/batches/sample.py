"""A batch's sample: a run that reads some files at random, and projects the cost, time and flags of them all."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from pydantic import ValidationError

from lambdas.model.batch import Batch, Progress
from lambdas.model.intervals import share_of, total_of
from lambdas.model.job import Job
from lambdas.model.objects import S3Object
from lambdas.model.speed import PageTiming, measured_speed
from lambdas.pipeline.assemble.export import scratch_folder
from lambdas.pipeline.assemble.publish import result_of
from lambdas.pipeline.batches.aws_cost import AwsCost
from lambdas.pipeline.batches.gpu_cost import GpuCost
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.reprocess.rerun import load_same_file
from lambdas.services import Services
from pagefleet.results.provenance import other_readings
from pagefleet.results.reviews import machine_reading
from pagefleet.results.spool import temporary_spool
from pagefleet.schemas.batches import Interval, Projection

_FILES_AT_ONCE = 200
_CLOCK_SKEW_SECONDS = 5


def sampled_files(services: Services, batch: Batch, progress: Progress) -> tuple[list[S3Object], str | None]:
    """As `list_some`, of the sample's files that are still there."""
    keys = sorted(one.key for one in progress.sample if one.key > (progress.fed_to or ""))
    files = in_threads(lambda key: services.files.look_up(batch.bucket, key), keys[:_FILES_AT_ONCE])
    return [file for file in files if file], keys[_FILES_AT_ONCE - 1] if len(keys) > _FILES_AT_ONCE else None


def measure(services: Services, progress: Progress, job: Job) -> None:
    sampled = next((one for one in progress.sample if job.file and one.key == job.file.key), None)
    if sampled is None or job.deleted_at or job.stop_reason:
        return
    sampled.pages, sampled.result_pages = job.pages_read or 0, job.pages_done
    sampled.flagged = job.pages_done - job.counts.get("ok", 0) - job.counts.get("blank", 0)
    for timing in () if job.copy_of else _timings(services, job):
        progress.timings.add(timing)
        sampled.seconds = round(sampled.seconds + timing.seconds, 3)


def _timings(services: Services, job: Job) -> Iterator[PageTiming]:
    """Of the readings that the job's own model made for it, including those that lost to another."""
    result_file = result_of(services.files, job) if job.pages_read else None
    with temporary_spool() as pages, scratch_folder() as folder:
        if result_file and load_same_file(services, result_file, job.sha256, pages, folder):
            for page in map(machine_reading, pages):
                for reading in (one for one in (page, *other_readings(page)) if one.model == job.settings.model):
                    with suppress(ValidationError):
                        timing = PageTiming.model_validate(reading.diagnostics)
                        if timing.finished_at - timing.seconds >= job.created - _CLOCK_SKEW_SECONDS:
                            yield timing


def project(services: Services, batch: Batch, progress: Progress) -> Projection | None:
    """None if no file was left to read, or none of the sample's was read to its end."""
    sample, timings = [one for one in progress.sample if one.pages is not None], progress.timings
    if not sample:
        return None
    settings = services.config.settings_for(batch.options)
    fleet, snapshot = services.config.models[settings.model].fleet, services.fleets.get(settings.model).state.snapshot
    files = progress.files_total - progress.unchanged - sum(progress.refused.values())
    files = max(files, len(sample))
    pages, speed = total_of([one.pages or 0 for one in sample], files), measured_speed(timings, fleet, settings.verify)
    notes = [f"The figures are for the {files:,} files that were unread when the sample began, and include the sample."]
    if speed:
        work = total_of([one.seconds * timings.busy_seconds / timings.page_seconds for one in sample], files)
    else:
        page_seconds = snapshot.expected_page_latency(fleet) / fleet.pages_per_worker
        work = _each(pages, lambda count: count * page_seconds)
        notes.append(f"No worker timed a page, so a page is assumed to take {page_seconds:.2f} s of a worker.")
    boot = snapshot.boot_seconds if speed is None or speed.boot_seconds is None else speed.boot_seconds
    gpus = GpuCost(fleet, max(1, pages.estimate), boot)
    workers, seconds = gpus.workers, _each(work, gpus.seconds)
    size, is_in_ecr = (
        progress.bytes_total * files / progress.files_total,
        settings.model not in services.models_outside_ecr,
    )
    notes += [
        f"{workers} workers at ${3600 * fleet.usd_per_second:.2f} an hour each boot once, and read nothing else.",
        "The intervals are for 95%. They cover the choice of files, but not a few very long files that the sample "
        "missed, nor a change in the workers' speed.",
        *(
            [f"The time and cost of the fallback, {settings.fallback.model}, are not counted."]
            if settings.fallback
            else []
        ),
    ]
    return Projection(
        files=files,
        sampled=len(sample),
        pages=_each(pages, round),
        flagged_share=share_of([one.flagged for one in sample], [one.result_pages for one in sample], files),
        seconds=seconds,
        gpu_usd=_each(work, gpus.usd),
        aws_usd=round(AwsCost(round(pages.estimate), size, seconds.estimate, workers, 0, is_in_ecr).usd, 2),
        speed=speed,
        assumptions=notes,
    )


def _each(interval: Interval, function: Callable[[float], float]) -> Interval:
    return Interval(estimate=function(interval.estimate), low=function(interval.low), high=function(interval.high))
