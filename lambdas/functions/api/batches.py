"""What a caller sees of a batch."""

import time
from datetime import UTC, datetime

from lambdas.model.batch import Batch, status_of
from lambdas.pipeline.batches.ownership import may_sign_report
from lambdas.scaling.wait_reason import wait_reason
from lambdas.services import Services
from pagefleet.exports.report import REPORT_FILES
from pagefleet.schemas.batches import BatchView
from pagefleet.schemas.reasons import Reason


def batch_view(services: Services, batch: Batch) -> BatchView:
    progress = services.batches.progress(batch)
    status, (pages_rate, files_rate) = status_of(batch, progress), progress.rates()
    files_done = sum(progress.files.values())
    total = files_done + len(progress.active) if progress.is_fed else None
    if total is None and progress.is_counted:
        total = len(progress.sample) if batch.sample else progress.files_total
    is_moving = status == "running" and total is not None and files_rate > 0
    has_report = batch.finished and batch.mode != "estimate" and progress.is_over
    return BatchView(
        id=batch.id,
        key=batch.owner,
        metadata=batch.options.metadata or {},
        source=batch.source,
        out=services.files.result_uri(batch.out),
        status=status,
        run=batch.run,
        started_at=datetime.fromtimestamp(batch.started_at, UTC),
        files_total=total,
        files=progress.files,
        files_unchanged=0 if batch.sample else progress.unchanged,
        pages_done=progress.pages_done,
        pages_per_second=round(pages_rate, 2),
        seconds_left=round(max(0, (total or 0) - files_done) / files_rate) if is_moving else None,
        spent_usd=round(batch.spent_usd, 4),
        budget_usd=batch.budget_usd,
        waiting=_why_it_waits(services, batch) if status == "running" and progress.active else None,
        error=progress.error,
        estimate=progress.estimate,
        sample=batch.sample,
        projection=progress.projection,
        report={name: services.files.result_url(batch.report_key(name)) for name in REPORT_FILES}
        if has_report and may_sign_report(services, batch, progress)
        else None,
    )


def _why_it_waits(services: Services, batch: Batch) -> Reason | None:
    model = batch.options.model or services.config.default_model
    return wait_reason(model, services.fleets.get(model), time.time())
