"""Replies that match their scans, for the simulated server. Verification would dispute every made-up one."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from benchmarks.simulated_server import image_key
from devstack.samples.replies import div
from pagefleet.ocr.engines import paddle, surya
from pagefleet.ocr.engines.served.images import View, render_page_image, render_views


def true_replies(page_files: Iterable[bytes]) -> dict[str, list[str]]:
    """paddle's readings in surya's markup, by the key of the image that the worker will send.

    A page has a second reply, which lacks a dozen words of its longest block. That block's crop has a reply too.
    """
    return dict(entry for page_file in page_files for entry in _replies_for(page_file))


def _replies_for(page_file: bytes) -> Iterator[tuple[str, list[str]]]:
    adapter, reading = surya.adapter(), paddle.read_page(page_file)
    page, image = render_page_image(page_file, adapter.dpi, adapter.fit)
    if image is None:
        return
    sides = (reading.rendered.width, reading.rendered.height) * 2
    divs = [
        div(f"<p>{escape(block.text)}</p>", " ".join(str(1000 * x // y) for x, y in zip(box, sides, strict=True)))
        for block in reading.blocks
        if (box := block.bbox)
    ]
    true, longest = "".join(divs), max(divs, key=len)
    shortened = re.sub(r"(<p>\S+\s)([^\s<]+\s){12}", r"\1", longest)
    yield image_key(image.url), [true, true.replace(longest, shortened)]
    ((block, _),) = adapter.parse_page(longest, page.width, page.height).blocks
    (crop,) = render_views(page_file, adapter.dpi, adapter.fit, page.rotation, [View(block.bbox)])
    yield image_key(crop.url), [block.html]
