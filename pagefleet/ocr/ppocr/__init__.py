"""The PP-OCR models from RapidOCR's wheel. We run them ourselves, so that we can choose their input size."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pagefleet.errors import PageError

Pixels = NDArray[Any]
"""Rows of grey or RGB bytes."""

DETECTOR, RECOGNISER = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"
_CUDA = "CUDAExecutionProvider"
_devices: set[str] = set()


@cache
def load(file_name: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this when it is imported.
    import onnxruntime

    package = find_spec("rapidocr")
    path = Path(package.origin).parent / "models" / file_name if package and package.origin else None
    if path is None or not path.exists():
        raise PageError("engine_not_installed", f"{file_name} is missing. Reinstall the rapidocr package.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The pool already runs one process on each core.
    options.enable_mem_pattern = False  # It caches a plan for each input size, and every line has a different size.
    options.log_severity_level = 4
    providers: list[object] = ["CPUExecutionProvider"]
    if _CUDA in onnxruntime.get_available_providers():  # It falls back to the CPU by itself where there is no GPU.
        onnxruntime.preload_dlls()  # CUDA's libraries may have come as wheels.
        # An exhaustive search would be repeated for each line width.
        tuning = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}
        providers.insert(0, (_CUDA, tuning))
    model: Path | bytes = path
    if file_name == RECOGNISER:
        from pagefleet.ocr.ppocr.optimisation import optimised_recogniser

        model = optimised_recogniser(path, for_cpu=len(providers) == 1)
    session = onnxruntime.InferenceSession(model, options, providers=providers)
    _devices.add("cuda" if _CUDA in session.get_providers() else "cpu")
    return session


def device() -> str:
    """Where the models that this process has loaded really run."""
    return "+".join(sorted(_devices))


def run(file_name: str, image: Pixels) -> NDArray[np.float32]:
    values = image.astype(np.float32) / 127.5 - 1
    planes = np.stack([values] * 3) if values.ndim == 2 else values[..., ::-1].transpose(2, 0, 1)
    output: NDArray[np.float32] = load(file_name).run(None, {"x": np.ascontiguousarray(planes[None])})[0][0]
    return output
