"""Rendering a page for the app. This runs in the sandbox, because the scan is untrusted."""

import io

from pagefleet.documents.opener import OpenFile, page_file

_SIDE = 2200  # In pixels: enough for half of a high-density screen.
_SHARP_DPI, _SHARP_ZOOM = 400, 4


def page_image(file: OpenFile, number: int, rotation: int, sharp: bool) -> bytes:
    """A JPEG, which is the quickest to make. A `sharp` one has all of an image's pixels, up to 48 million."""
    from pagefleet.documents.render import render, render_thumbnail, rotated

    content, output = page_file(file, number), io.BytesIO()
    image = render(content, _SHARP_DPI, _SHARP_ZOOM).image if sharp else render_thumbnail(content, _SIDE)
    rotated(image, rotation).save(output, "JPEG", quality=88, icc_profile=b"", exif=b"", comment=b"")
    return output.getvalue()
