"""Each picture as a PNG file, cut out of the source file's page."""

import math
import time
from pathlib import Path

from pagefleet.documents import opener
from pagefleet.errors import PageError
from pagefleet.exports.inputs import ExportInput, blocks_of
from pagefleet.exports.notes import combined
from pagefleet.exports.pictures import Picture, pictures_of
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.reasons import Reason

# `render_thumbnail` takes a page to be 11 inches long, so this renders a PDF at 200 dpi or more.
_MIN_SIDE = 2200


def write_figures(export: ExportInput, folder: Path) -> Reason | None:
    folder.mkdir()
    # The other half of a Lambda's time is for the exports that follow.
    stop_at = time.monotonic() + export.resources.seconds_left / 2 if export.resources else math.inf
    left_out, without_boxes, cause = list[int](), list[int](), ""
    for page in export.pages:
        if not (pictures := pictures_of(page)):
            continue
        size = page.width or 0, page.height or 0
        try:
            if export.resources and time.monotonic() > stop_at:
                raise PageError("too_large", f"Cutting them out {export.resources.out_of_time}")
            export.source().export_page(cut_out, page.page, page.rotation, size, pictures, folder.parent.absolute())
        except PageError as error:
            left_out.append(page.page)
            cause = cause or error.message
            for picture in pictures:  # A crash may have left half a file.
                (folder.parent / picture.name).unlink(missing_ok=True)
        else:
            without_boxes += [page.page] * any(blocks_of(page)[picture.index].bbox is None for picture in pictures)
    if not left_out and not any(folder.iterdir()):
        return Reason(code="no_figures", message="No picture was found, so there are no figures.")
    lacking = f"The figures of pages {format_ranges(left_out)} are missing. {cause}"
    whole = f"The model gave no bounding boxes for the pictures on pages {format_ranges(without_boxes)}"
    return combined(
        Reason(code="figures_left_out", message=lacking) if left_out else None,
        Reason(code="figures_not_placed", message=f"{whole}, so each is its whole page.") if without_boxes else None,
    )


def cut_out(
    file: opener.OpenFile, number: int, rotation: int, size: tuple[int, int], pictures: list[Picture], folder: Path
) -> None:
    """Runs in the sandbox. `size` is that of the upright page which the boxes refer to."""
    from pagefleet.documents.render import render_thumbnail, rotated

    page = rotated(render_thumbnail(opener.page_file(file, number), max(_MIN_SIDE, *size)), rotation)
    across, down = page.width / size[0], page.height / size[1]
    for picture in pictures:
        x0, y0, x1, y1 = picture.bbox
        figure = page.crop((int(x0 * across), int(y0 * down), math.ceil(x1 * across), math.ceil(y1 * down)))
        # The caption stays out of the file, which could not follow a correction once the scan is gone.
        figure.resize((x1 - x0, y1 - y0)).save(folder / picture.name, compress_level=3, icc_profile=None)
