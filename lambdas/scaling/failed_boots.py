"""Telling a boot that failed from one that RunPod ended for a cause of its own."""

from lambdas.scaling.state import Sighting

# Pulls of 4 minutes were recorded, and once 14 minutes passed before the first container.
_LONGEST_PULL_SECONDS = 1800


def failed_boots(before: Sighting, seen: Sighting, workers_needed: int, waiting_since: float) -> int:
    """How many boots failed between two sightings, if pages waited all that time and none was read."""
    # RunPod stops the workers that demand no longer calls for, so only a missing one can have failed.
    missing = workers_needed - len(before.booting.keys() & seen.booting.keys())
    if missing <= 0:
        return 0
    is_replacing = before.is_releasing or seen.release > before.release
    gone = {start for start, at in before.booting.items() if at and start not in seen.booting}
    ended = set() if is_replacing else _ids(gone) - set(seen.throttled)
    newly_unhealthy = _ids(set(seen.unhealthy) - set(before.unhealthy))
    return max(len(newly_unhealthy), min(len(ended | newly_unhealthy), missing), _none_is_coming(seen, waiting_since))


def _ids(starts: set[str]) -> set[str]:
    return {start.rpartition(" ")[0] for start in starts}


def _none_is_coming(seen: Sighting, waiting_since: float) -> bool:
    if seen.unready_since is None:
        return False
    # One that crashes over and over may keep its name and its start.
    all_are_unhealthy = not (seen.initializing or seen.throttled)
    return all_are_unhealthy or seen.at - max(seen.unready_since, waiting_since) > _LONGEST_PULL_SECONDS
