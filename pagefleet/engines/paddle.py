"""The embedded engine: PaddleOCR's models, as RapidOCR's wheel ships them."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pagefleet.config import ModelConfig
from pagefleet.engines.base import Engine, Reading, ServerTerms, render_sheet
from pagefleet.errors import PageError
from pagefleet.layout import lines_to_blocks
from pagefleet.layout.lines import Line, mean_score, straighten
from pagefleet.pool import ProcessPool
from pagefleet.results import Reason, Settings

_DPI = 200
_LEAST_SCORE = 0.5
# Sound lines score 0.95 or more; a page that is upside down or illegible scores about 0.6.
_DOUBTFUL_SCORE = 0.85
_MOST_UNREAD_SHARE = 0.1


@dataclass
class PaddleEngine:
    pool: ProcessPool
    page_seconds: int

    async def read(self, page_file: bytes, settings: Settings) -> Reading:
        return await self.pool.run(read_page, page_file, seconds=self.page_seconds)


@asynccontextmanager
async def open_engine(model: ModelConfig, pool: ProcessPool, terms: ServerTerms) -> AsyncIterator[Engine]:
    yield PaddleEngine(pool, model.page_seconds)


@cache
def _recogniser() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this when it is imported.
    import rapidocr

    # Without explicit paths, RapidOCR downloads a model that it finds missing or damaged.
    models = Path(rapidocr.__file__).parent / "models"
    paths = {
        "Det.model_path": models / "PP-OCRv6_det_small.onnx",
        "Rec.model_path": models / "PP-OCRv6_rec_small.onnx",
    }
    for path in paths.values():
        if not path.exists():
            raise PageError("engine_not_installed", f"{path.name} is missing. Reinstall the rapidocr package.")
    return rapidocr.RapidOCR(
        params={
            **{key: str(path) for key, path in paths.items()},
            "Global.use_cls": False,  # The classifier turns some upright lines over.
            "Global.text_score": 0.0,  # We drop poor lines ourselves, so that we can count them.
            "Global.log_level": "critical",
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )


def read_page(page_file: bytes) -> Reading:
    image, sheet = render_sheet(page_file, _DPI)
    if sheet.ink.blank:
        return Reading(sheet)
    found = _recogniser()(image.convert("RGB"))
    texts = getattr(found, "txts", None)
    lines = straighten(found.boxes.tolist(), texts, found.scores) if texts else []
    kept = [line for line in lines if line.score >= _LEAST_SCORE and line.text]
    confidence = mean_score(kept) if kept else None
    return Reading(
        sheet,
        blocks=lines_to_blocks(kept),
        doubts=_doubts(lines, kept, confidence),
        diagnostics={"lines": len(kept), "lines_unread": len(lines) - len(kept), "confidence": confidence},
    )


def _doubts(found: list[Line], kept: list[Line], confidence: float | None) -> list[Reason]:
    if confidence is None:
        return []
    doubts = []
    if confidence < _DOUBTFUL_SCORE:
        message = f"The text was read with low confidence ({confidence:.2f}). Check that the scan is upright and sharp."
        doubts.append(Reason(code="low_confidence", message=message))
    if sum(line.area for line in kept) < (1 - _MOST_UNREAD_SHARE) * sum(line.area for line in found):
        message = f"{len(found) - len(kept)} of {len(found)} lines could not be read. Check the scan."
        doubts.append(Reason(code="lines_unread", message=message))
    if 2 * sum(line.area for line in kept if line.vertical) > sum(line.area for line in kept):
        message = "Most lines run down the page, so their order may be wrong. Turn the scan upright."
        doubts.append(Reason(code="sideways", message=message))
    return doubts
