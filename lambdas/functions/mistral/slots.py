"""The cap on waiting calls. Each holds one of the account's Lambdas, which the pipeline needs to answer it.

Lambda does not say when a client has gone. So when no concurrency slot is free, a call that has been repeated
gives up its own.
"""

import random
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lambdas.stores.calls import Calls, Waiter
from pagefleet.errors import PagefleetError

# Few clients give up sooner, and two that want the same file must not evict each other at once.
_MAY_BE_ABANDONED_SECONDS = 30


@contextmanager
def waiting_slot(calls: Calls, slots: int, job_id: str) -> Iterator[Callable[[], None]]:
    """Yields a check, which raises once another call has taken the slot."""
    waiter = Waiter(uuid.uuid4().hex, job_id, int(time.time()))
    slot = next(
        (slot for slot, other in _candidates(calls, slots, waiter) if calls.take_slot(slot, waiter, other)), None
    )
    if slot is None:
        message = f"{slots} calls are waiting already, the most that [mistral] allows. Try again shortly."
        raise PagefleetError("too_many_waiting", message)

    def check_is_kept() -> None:
        if calls.waiter_in(slot) != waiter:
            message = f"A later call waits for the job {job_id}, and this one's slot was needed. Try again shortly."
            raise PagefleetError("too_many_waiting", message)

    try:
        yield check_is_kept
    finally:
        calls.release_slot(slot, waiter)


def _candidates(calls: Calls, slots: int, newcomer: Waiter) -> Iterator[tuple[int, Waiter | None]]:
    """Each slot as if it were free, and then, oldest first, those whose job a later call waits for."""
    yield from ((slot, None) for slot in random.sample(range(slots), slots))
    holders = {slot: waiter for slot in range(slots) if (waiter := calls.waiter_in(slot))}
    later = Counter(waiter.job_id for waiter in [*holders.values(), newcomer])
    for slot, waiter in sorted(holders.items(), key=lambda pair: pair[1].since):
        later[waiter.job_id] -= 1
        if later[waiter.job_id] and newcomer.since - waiter.since >= _MAY_BE_ABANDONED_SECONDS:
            yield slot, waiter
