"""An invocation of dispatch. It claims pages under a model's lease, and submits them once it has released that.

Claimed pages count as in flight. So the next invocation can run its cycle while this one waits for RunPod.
"""

import time
from collections.abc import Sequence
from functools import partial

from lambdas.model.messages import CancelPages, Message, RunDispatch
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.dispatch.cancel import cancel_jobs
from lambdas.pipeline.dispatch.claim import Taken, drop_pages
from lambdas.pipeline.dispatch.cycle import MOST_OWN_WAKES, Cycle
from lambdas.pipeline.dispatch.submit import submit_pages
from lambdas.services import Services
from lambdas.stores.leases import LeaseHeldError
from pagefleet.cloud.names import PRIORITIES, TIMEOUT_SECONDS

_WORKING_SECONDS = 25
# The part of that time for cancelling, so that stopped jobs never hold up the others' pages for long.
_CANCELLING_SECONDS = 5
# For one model, while the invocation has another still to serve.
_TURN_SECONDS = 2


class Dispatcher:
    """Serves each model once, however many of an invocation's messages name it."""

    def __init__(self, services: Services, messages: Sequence[Message]) -> None:
        self._services = services
        self._cancels = [one for one in messages if isinstance(one, CancelPages)]
        self._with_new_pages = {one.model for one in messages if isinstance(one, RunDispatch) and one.has_new_pages}
        wakes = (one.own_wakes for one in messages if isinstance(one, RunDispatch | CancelPages))
        self._own_wakes = max(wakes, default=0)
        named = {one.model for one in messages if isinstance(one, RunDispatch | CancelPages)}
        self._unserved = named & services.config.models.keys()

    def run_once(self, model: str) -> None:
        if model not in self._unserved:
            return
        if stopped := {one.stopped_job: one.own_wakes for one in self._cancels if one.model == model}:
            self._cancel(model, stopped)
        self._run_cycles(model)
        self._unserved.remove(model)

    def _run_cycles(self, model: str) -> None:
        services, stop_at = self._services, self._services.invocation.deadline(_WORKING_SECONDS)
        if len(self._unserved) > 1:
            stop_at = min(stop_at, time.monotonic() + _TURN_SECONDS)
        expects_pages, in_hand = model in self._with_new_pages, dict[str, Taken]()
        while True:
            cycle = Cycle(services, model, in_hand, stop_at)
            try:
                with services.leases.hold(f"dispatch#{model}", TIMEOUT_SECONDS["dispatch"]) as lease:
                    cycle.run(self._own_wakes)
            except LeaseHeldError:
                return
            finally:
                has_news = submit_pages(services, model, cycle.claimed, cycle.refusal)
                for priority, receipts in cycle.to_drop.items():
                    drop_pages(services, model, priority, receipts)
                for priority, taken in in_hand.items():
                    services.queues.put_back_pages(model, priority, [receipt for _, receipt in taken])
            has_more = lease.was_flagged or has_news or cycle.was_cut_short
            if time.monotonic() > stop_at:
                if has_more and self._own_wakes < MOST_OWN_WAKES:
                    services.queues.wake_dispatch(model, own_wakes=self._own_wakes + 1)
                return
            expects_pages |= lease.was_flagged or cycle.saw_pages
            in_hand = {}
            if has_more:
                continue
            # Under the lease SQS is asked without a wait, and may then answer empty while a few pages are queued.
            if not (cycle.has_room and expects_pages and (in_hand := self._wait_for_pages(model))):
                return

    def _wait_for_pages(self, model: str) -> dict[str, Taken]:
        answers = in_threads(partial(self._services.queues.take_pages, model, wait_seconds=1), PRIORITIES)
        return {priority: taken for priority, taken in zip(PRIORITIES, answers, strict=True) if taken}

    def _cancel(self, model: str, wakes_by_job: dict[str, int]) -> None:
        services = self._services
        tried_before = {job_id for job_id, wakes in wakes_by_job.items() if wakes}
        stop_at = services.invocation.deadline(_CANCELLING_SECONDS)
        unfinished = cancel_jobs(services, model, wakes_by_job, tried_before, stop_at)
        if self._own_wakes < MOST_OWN_WAKES:
            # Each job gets a second try, since another dispatch may have been submitting some of its pages.
            for job_id in sorted(unfinished | (wakes_by_job.keys() - tried_before)):
                services.queues.request_cancel(model, job_id, self._own_wakes + 1)
