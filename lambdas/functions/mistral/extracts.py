"""The images and tables that a reply gives apart from a page's markdown, where a link stands for each."""

import base64
import io
import re
import tempfile
from dataclasses import dataclass, field
from html import escape
from itertools import count
from pathlib import Path
from typing import Any

import nh3

from lambdas.functions.mistral.requests import OcrRequest
from lambdas.stores.files import Files
from pagefleet.exports.html_tree import outer_tables
from pagefleet.exports.inputs import blocks_of
from pagefleet.exports.markdown import block_markdown, linked_picture, trusted_tree
from pagefleet.exports.pictures import pictures_of
from pagefleet.exports.xml_writing import xml_safe
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block, PageResult
from pagefleet.text.markup import html_to_text, with_maths_escaped

Json = dict[str, Any]
_JPEG_QUALITY = 85
_TAGS = {"table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td", "p", "br", "ul", "ol", "li"}
_TAGS |= {"b", "strong", "i", "em", "del", "sup", "sub"}
_ATTRIBUTES = {"*": set[str](), "td": {"colspan", "rowspan"}, "th": {"colspan", "rowspan"}}


@dataclass
class Extracts:
    """Each is keyed by its block's position on the page."""

    images: dict[int, Json] = field(default_factory=dict)
    tables: dict[int, Json] = field(default_factory=dict)
    links: dict[int, str] = field(default_factory=dict)


class Extractor:
    """Takes a result's pages in order, since images and tables are numbered through the whole document."""

    def __init__(self, files: Files, result_prefix: str, request: OcrRequest) -> None:
        self._files, self._prefix, self._request = files, result_prefix, request
        self._image_numbers, self._table_numbers = count(), count()

    def of(self, page: PageResult) -> Extracts:
        request, blocks, extracts = self._request, blocks_of(page), Extracts()
        for picture in pictures_of(page) if request.wants_images else ():
            x0, y0, x1, y1 = picture.bbox
            if min(x1 - x0, y1 - y0) < (request.image_min_size or 0):
                continue
            if (number := next(self._image_numbers)) < (request.image_limit or number + 1):
                name, content = f"img-{number}.jpeg", self._data_url(picture.name)
                extracts.images[picture.index] = {"id": name, **corners(picture.bbox), "image_base64": content}
                extracts.links[picture.index] = linked_picture(blocks[picture.index], name, name)
        for index, block in enumerate(blocks if request.table_format else ()):
            if block.label == "Table" and (tree := trusted_tree(block)) is not None and outer_tables(tree):
                is_html = request.table_format == "html"
                name = f"tbl-{next(self._table_numbers)}.{'html' if is_html else 'md'}"
                content = _table_html(block) if is_html else block_markdown(block)
                extracts.tables[index] = {"id": name, "content": content, "format": request.table_format}
                extracts.links[index] = f"[{name}]({name})"
        return extracts

    def _data_url(self, name: str) -> str | None:
        """As JPEG, like Mistral's. As PNG, a few photographs would fill the reply."""
        from PIL import Image  # Imported here, so that other calls start sooner.

        if (stored := self._files.look_up(self._files.documents_bucket, self._prefix + name)) is None:
            return None
        with tempfile.NamedTemporaryFile() as copy:
            self._files.download(stored, Path(copy.name))
            with Image.open(copy.name, formats=["PNG"]) as figure:
                figure.save(output := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
        return f"data:image/jpeg;base64,{base64.b64encode(output.getvalue()).decode()}"


def corners(box: Box) -> Json:
    return dict(zip(("top_left_x", "top_left_y", "bottom_right_x", "bottom_right_y"), box, strict=True))


def _table_html(block: Block) -> str:
    """A model's HTML is untrusted, and a client may display this."""
    html = re.sub(r"</?math\b[^<>]*>", "$", with_maths_escaped(block.html))
    html = re.sub(r"<input\b[^<>]*>", lambda box: escape(html_to_text(box[0])) + " ", html)
    return nh3.clean(xml_safe(html), tags=_TAGS, attributes=_ATTRIBUTES, link_rel=None)
