"""The parts of a page that are neither prose nor a table, for the engines that read single lines.

The thresholds in this package were set by inspection. docs/regions.md says on which pages, and what is missed.
"""

from PIL import Image

from pagefleet.ocr.regions.equations import find_equations
from pagefleet.ocr.regions.graphics import find_graphics
from pagefleet.ocr.regions.pictures import find_pictures
from pagefleet.ocr.regions.region import Region, lines_outside
from pagefleet.ocr.regions.signatures import find_signatures
from pagefleet.ocr.regions.stamps import find_stamps
from pagefleet.text.layout.lines import Line


def find_regions(image: Image.Image, lines: list[Line], letter_height: float) -> list[Region]:
    """`lines` includes those that could not be read. A line belongs to the first region that claims it."""
    graphics = find_graphics(image, lines, letter_height)
    regions: list[Region] = []
    for find in (find_stamps, find_signatures, find_pictures, find_equations):
        found = find(graphics, lines)
        regions += found
        lines = lines_outside(found, lines)
        graphics = graphics.without([region.box for region in found])
    return regions
