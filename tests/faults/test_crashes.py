"""Each function is killed after each of its writes in turn, over a job's whole life."""

from contextlib import suppress

import httpx
import pytest

from devstack.simulation.faults import Faults
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from tests.faults import promise
from tests.faults.promise import CONFIG, file_of


class OneCrash(Faults):
    def __init__(self, function, write):
        super().__init__()
        self._function, self.writes_left = function, write

    def crashes_after_write(self):
        self.writes_left -= self.running[-1].function == self._function
        return self.running[-1].function == self._function and self.writes_left == 0


def insistently(request):
    with suppress(httpx.HTTPStatusError):
        return request()
    return request()


def live(faults):
    """A locked file whose first RunPod job is lost, and an inbox key that is put twice. Then the first is deleted."""
    fates = iter(["lost"])
    locked, older, newer = file_of(2, 0, locked=True), file_of(1, 1), file_of(1, 2)
    with open_memory_world(CONFIG, faults, Workers(0, 0, fate=lambda _: next(fates, None))) as world:
        stack = world.stack
        promise.watch_results(stack)
        request = {"params": {"filename": "a", "password": locked.password}, "content": locked.content}
        job = insistently(lambda: world.api("POST", "/v1/jobs", headers={"idempotency-key": "1"}, **request))
        for jobs, file in enumerate((older, newer), 2):
            stack.s3.put_object(stack.bucket, "inbox/a", file.content)
            # Its message may have been in the invocation that crashed, and then has no job to watch yet.
            assert world.run(3 * 3600, lambda jobs=jobs: len(promise.jobs_of(stack)) == jobs, step=600)
            promise.run_to_rest(world)
            world.run(1, step=1)
            promise.run_to_rest(world)
            assert promise.check_document(stack, "results/a/", file)["status"] == "complete"
        assert promise.check_document(stack, f"jobs/{job['id']}/", locked)["status"] == "complete"
        assert len(world.workers.read) <= 4 + 1
        world.request("DELETE", f"/v1/jobs/{job['id']}")
        promise.run_to_rest(world)
        promise.check_erased(stack, job["id"])
        promise.check_at_rest(world)


@pytest.mark.parametrize("function", ["api", "split", "dispatch", "collect", "assemble", "sweep"])
def test_a_crash_after_any_write_loses_nothing(function):
    write = 0
    while True:
        write += 1
        live(faults := OneCrash(function, write))
        if not faults.crashes:
            break
    print(f"{function} was killed after each of {write - 1} writes")
    assert write > 5
