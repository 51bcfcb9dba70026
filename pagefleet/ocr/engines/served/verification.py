"""Verifying a served model's reading, and asking the model once more for each block that the second reader disputes."""

import asyncio
import logging
from contextlib import suppress

from pagefleet.errors import PageError, ServerDeadError, ServerError
from pagefleet.ocr.engines.base import Reading
from pagefleet.ocr.engines.served.page import PageRun
from pagefleet.ocr.verify.check import Check
from pagefleet.ocr.verify.reasons import disagreement, not_verified, reasons_for
from pagefleet.ocr.verify.verifier import PageVerification
from pagefleet.schemas.results import Block

logger = logging.getLogger(__name__)

_MAX_REREAD_BLOCKS = 6  # A page with more disputed blocks is better left to the fallback model.


async def verify(reading: Reading, verification: PageVerification, run: PageRun, deadline: float) -> None:
    """Changes `reading`. Whatever goes wrong, the model's text is kept. `deadline` is on the event loop's clock."""
    try:
        check = await verification.check(reading.rendered, reading.blocks)
    except Exception as error:
        logger.warning("A page was not verified", exc_info=not isinstance(error, PageError))
        has_timed_out = isinstance(error, PageError) and error.code == "page_timeout"
        reading.warnings.append(not_verified("timed out" if has_timed_out else "crashed"))
        reading.diagnostics["verification_error"] = f"{type(error).__name__}: {error}"
        return
    if run.best.fault is None and (reread := await _reread(reading, check, run, deadline)):
        with suppress(PageError):
            check = await verification.check_again(check, reading.rendered, reread)
    reading.blocks, reading.check = check.blocks, check
    reading.warnings += reasons_for(check.findings)
    if check.settled:
        reading.diagnostics["settled"] = [
            {"code": finding.code, "block": (finding.block or 0) + 1, **disagreement(finding).model_dump()}
            for finding in check.settled
        ]


async def _reread(reading: Reading, check: Check, run: PageRun, deadline: float) -> dict[int, Block]:
    disputed = {finding.block for finding in check.findings}
    blocks = {index: block for index, block in enumerate(check.blocks) if index in disputed and block.bbox}
    reread: dict[int, Block] = {}
    if 0 < len(blocks) <= _MAX_REREAD_BLOCKS:
        try:
            async with asyncio.timeout_at(deadline):
                await run.read_again(blocks, reread)
        except ServerDeadError as error:
            reading.outage = error  # The worker must retire, and this page may be what crashed its server.
        except (TimeoutError, PageError, ServerError):
            logger.warning("A disputed block was not read again, so its page stays flagged")
    return reread
