import pytest

from handler.isolation import IsolationLock, LockTimeoutError

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("first", "second"), [(True, True), (True, False), (False, True)])
async def test_a_wait_for_the_lock_ends_and_blocks_no_later_page(first, second):
    lock = IsolationLock()
    async with lock.hold(exclusive=first, within=60):
        with pytest.raises(LockTimeoutError):
            async with lock.hold(exclusive=second, within=0.01):
                pytest.fail("It was read beside the other.")
    async with lock.hold(exclusive=True, within=60):
        pass
