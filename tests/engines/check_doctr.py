"""docTR's real predictor, untrained: `make test-doctr`."""

import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from devstack.samples.files import encode
from pagefleet.errors import UsageError
from pagefleet.ocr.engines import doctr


def finds_what_is_dark(network):
    """In place of training. docTR's own scaling, padding, box fitting and line building all still run."""

    def forward(pages, **_):
        shades = pages.mean(dim=1, keepdim=True)
        dark = ((shades < 0) & (shades > -2.5)).float()  # Its padding is black, and the print here is grey.
        likely = torch.nn.functional.max_pool2d(dark, (1, 5), 1, (0, 2)).permute(0, 2, 3, 1).cpu().numpy()
        return {
            "preds": [dict(zip(network.class_names, found, strict=True)) for found in network.postprocessor(likely)]
        }

    return forward


@pytest.mark.parametrize("size", [(1000, 1500), (2000, 900)])
def test_words_have_the_right_boxes_and_columns_stay_apart(untrained_doctr, monkeypatch, size):
    network = doctr.predictor(untrained_doctr).det_predictor.model
    monkeypatch.setattr(network, "forward", finds_what_is_dark(network))
    image, font, middles = Image.new("L", size, 255), ImageFont.load_default(30), []
    for left, top in ((left, top) for left in (60, 560) for top in range(300, 580, 70)):
        for x in range(left, left + 330, 112):
            ImageDraw.Draw(image).text((x, top), "Helped", 60, font, stroke_width=1)
            middles.append((x + font.getlength("Helped") / 2, top + 21))
    reading = doctr.read_page(untrained_doctr, encode(image))
    assert reading.diagnostics["device"] == ("cuda" if torch.cuda.is_available() else "cpu")
    print("The device:", reading.diagnostics["device"])
    assert reading.diagnostics["lines"] + reading.diagnostics["lines_unread"] == 8

    monkeypatch.setattr("pagefleet.ocr.engines.line_reading._MIN_LINE_SCORE", 0)
    lines = [line for block in doctr.read_page(untrained_doctr, encode(image)).blocks for line in block.lines]
    found = [((x0 + x1) / 2, (y0 + y1) / 2) for line in lines for x0, y0, x1, y1 in line.words]
    assert len(found) == len(middles)
    assert all(any(box == pytest.approx(middle, abs=8) for box in found) for middle in middles)


def test_missing_weights_are_named(tmp_path):
    with pytest.raises(UsageError, match=r"detection\.pt"):
        doctr.predictor(str(tmp_path))
