"""The source of the searchable PDF's font. `python -m tests.support.blank_font` writes it again."""

import io

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from devstack.samples.files import CHECKOUT

PATH = CHECKOUT / "pagefleet/exports/searchable/blank.ttf"


def blank_font():
    """Its one glyph is a diagonal with no area: it renders nothing, but has a bounding box that viewers can select."""
    pen, names = TTGlyphPen(None), [".notdef", "blank"]
    pen.moveTo((0, -200))
    pen.lineTo((500, 800))
    pen.closePath()
    builder, output = FontBuilder(1000), io.BytesIO()
    builder.updateHead(created=3_850_000_000, modified=3_850_000_000)
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({})
    builder.setupGlyf(dict(zip(names, [TTGlyphPen(None).glyph(), pen.glyph()], strict=True)))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (500, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "PagefleetBlank", "styleName": "Regular", "psName": "PagefleetBlank"})
    builder.setupPost()
    builder.save(output)
    return output.getvalue()


if __name__ == "__main__":
    PATH.write_bytes(blank_font())
