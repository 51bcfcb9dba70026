import pytest

from handler.turns import NoTurnError, Turns

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("first", "second"), [(True, True), (True, False), (False, True)])
async def test_a_wait_for_a_turn_ends_and_blocks_no_later_page(first, second):
    turns = Turns()
    async with turns.take(alone=first, within=60):
        with pytest.raises(NoTurnError):
            async with turns.take(alone=second, within=0.01):
                pytest.fail("It was read beside the other.")
    async with turns.take(alone=True, within=60):
        pass
