import numpy as np
import pytest

from pagefleet.ocr.ppocr import recognition
from pagefleet.ocr.ppocr.recognition import LineReader, Recognised


@pytest.mark.parametrize(
    ("text", "last_score", "expected"),
    [("PETERSOÑ", 0.7, "PETERSON"), ("PETERSOÑ", 0.99, "PETERSOÑ"), ("PETERSOM", 0.7, "PETERSOM")],
)
def test_a_line_with_a_doubtful_accent_is_read_again_at_the_full_height(monkeypatch, text, last_score, expected):
    readings = {32: Recognised(text, [1.0] * 7 + [last_score], []), 48: Recognised("PETERSON", [1.0] * 8, [])}
    monkeypatch.setattr(recognition, "recognise", lambda line, stretch=1, height=48: readings[height])
    assert LineReader().read(np.zeros((40, 400), np.uint8)).text == expected
