"""Runs another OCR program on a folder of one-page scans, with one thread. Arguments: `NAME SCANS OUT`."""

import io
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from pagefleet.documents.render import render

Reader = Callable[[Image.Image, str], str]
_LANGUAGES = {"de": "deu", "en": "eng", "es": "spa", "fr": "fra", "it": "ita", "multi": "eng+deu+fra+ita+spa"}


def _rapidocr() -> Reader:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import rapidocr

    # Without explicit paths, RapidOCR downloads a model that it finds missing or damaged.
    models = Path(rapidocr.__file__).parent / "models"
    paths = {f"{part}.model_path": str(models / f"PP-OCRv6_{part.lower()}_small.onnx") for part in ("Det", "Rec")}
    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": 1}
    engine = rapidocr.RapidOCR(params={**paths, **threads, "Global.use_cls": False, "Global.log_level": "critical"})
    return lambda image, _: "\n".join(engine(image.convert("RGB")).txts or ())


def _tesseract() -> Reader:
    def read(image: Image.Image, name: str) -> str:
        """A scan's name begins with its language."""
        command = ["tesseract", "-", "-", "-l", _LANGUAGES.get(name.partition("_")[0], "eng")]
        image.save(file := io.BytesIO(), "PPM")
        return subprocess.run(command, input=file.getvalue(), capture_output=True, check=True).stdout.decode()

    return read


def main(name: str, scans: str, out: str) -> None:
    read = {"rapidocr": _rapidocr, "tesseract": _tesseract}[name]()
    for scan in Path(scans).iterdir():
        (folder := Path(out, scan.name)).mkdir(parents=True)
        (folder / "document.txt").write_text(read(render(scan.read_bytes(), 200).image, scan.name))


if __name__ == "__main__":
    main(*sys.argv[1:])
