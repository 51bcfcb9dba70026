"""The cap on waiting calls. Each holds one of the account's Lambdas, which the pipeline needs to answer it.

Lambda does not say when a client has gone. So when no place is free, a call that has been repeated gives up its own.
"""

import random
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lambdas.stores.calls import Calls, Waiter
from pagefleet.errors import PagefleetError

# Few clients give up sooner, and two that want the same file must not drive each other out at once.
_MAY_BE_ABANDONED_SECONDS = 30


@contextmanager
def place_to_wait(calls: Calls, places: int, job_id: str) -> Iterator[Callable[[], None]]:
    """Gives a check, which raises once the place has gone to another."""
    waiter = Waiter(uuid.uuid4().hex, job_id, int(time.time()))
    place = next((place for place, other in _chances(calls, places, waiter) if calls.seat(place, waiter, other)), None)
    if place is None:
        message = f"{places} calls are waiting already, which is mistral.waiting_calls. Try again shortly."
        raise PagefleetError("too_many_waiting", message)

    def check_is_kept() -> None:
        if calls.waiter_in(place) != waiter:
            message = f"A later call waits for the job {job_id}, and this one's place was needed. Try again shortly."
            raise PagefleetError("too_many_waiting", message)

    try:
        yield check_is_kept
    finally:
        calls.leave(place, waiter)


def _chances(calls: Calls, places: int, newcomer: Waiter) -> Iterator[tuple[int, Waiter | None]]:
    """Each place as if it were free, and then, oldest first, those whose job a later call waits for."""
    yield from ((place, None) for place in random.sample(range(places), places))
    seated = {place: waiter for place in range(places) if (waiter := calls.waiter_in(place))}
    later = Counter(waiter.job_id for waiter in [*seated.values(), newcomer])
    for place, waiter in sorted(seated.items(), key=lambda pair: pair[1].since):
        later[waiter.job_id] -= 1
        if later[waiter.job_id] and newcomer.since - waiter.since >= _MAY_BE_ABANDONED_SECONDS:
            yield place, waiter
