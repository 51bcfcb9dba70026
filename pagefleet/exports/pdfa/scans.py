"""Copying a page's images and plain shapes into a PDF/A. Its text, and anything that might not conform, is omitted."""

import pikepdf
from pikepdf import Dictionary, Name

from pagefleet.exports.pdfa.images import copy_image
from pagefleet.exports.pdfa.values import numbers, require, written

# The operators that are copied, by how many numbers they take.
_COPIED = {
    0: {"h", "n", "W", "W*", "f", "F", "f*", "S", "s", "B", "B*", "b", "b*"},
    1: {"g", "G", "w", "J", "j", "M"},
    2: {"m", "l"},
    3: {"rg", "RG"},
    4: {"re", "v", "y"},
    6: {"cm", "c"},
}
# Without the text, these change nothing that is drawn.
_HARMLESS = {
    "BT",
    "ET",
    "Tf",
    "Tm",
    "Td",
    "TD",
    "T*",
    "Tc",
    "Tw",
    "Tz",
    "TL",
    "Ts",
    "BMC",
    "EMC",
    "MP",
    "DP",
    "ri",
    "i",
}
# The limits of ISO 19005-2, 6.1.13.
_MAX_NESTING, _MIN_SIDE, _MAX_SIDE = 28, 3, 14_400
# A form that draws itself many times over must not fill the memory.
_MAX_INSTRUCTIONS = 200_000


class ScanCopy:
    """Adds the copy to `pdf`. Raises PageError for a page that cannot conform, and may then leave a part of it."""

    def __init__(self, pdf: pikepdf.Pdf, source: pikepdf.Page) -> None:
        self.has_omissions = bool(source.obj.get("/Annots"))
        """Whether something was left out that may be visible."""
        self._pdf, self._depth, self._content, self._instructions = pdf, 0, list[str](), 0
        self._images, self._names = Dictionary(), dict[tuple[int, int], str]()
        self.page = pdf.add_blank_page()
        self._copy_geometry(source)
        self._draw(source, source.obj.get("/Resources", Dictionary()), "")
        self.page.Resources = Dictionary(XObject=self._images)
        self.page.Contents = pdf.make_stream("\n".join(self._content).encode())

    def _copy_geometry(self, source: pikepdf.Page) -> None:
        for key, box in (("/MediaBox", source.mediabox), ("/CropBox", source.cropbox)):
            x0, y0, x1, y1 = numbers(box, 4)
            require(all(_MIN_SIDE <= abs(side) <= _MAX_SIDE for side in (x1 - x0, y1 - y0)))
            self.page.obj[key] = [min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)]
        rotation, unit = numbers([source.obj.get("/Rotate", 0), source.obj.get("/UserUnit", 1)], 2)
        require(rotation % 90 == 0 and unit > 0)
        self.page.obj.Rotate, self.page.obj.UserUnit = int(rotation) % 360, unit

    def _draw(self, content: pikepdf.Page | pikepdf.Object, resources: pikepdf.Object, setup: str) -> None:
        """A form's content is written in line, so there is one content stream whose nesting is known."""
        outside = self._depth
        self._save_state()
        self._content.append(setup)
        for instruction in pikepdf.parse_content_stream(content):
            self._instructions += 1
            require(self._instructions <= _MAX_INSTRUCTIONS)
            operator, operands = str(instruction.operator), list(instruction.operands)
            if operator == "q":
                self._save_state()
            elif operator == "Q" and self._depth > outside + 1:
                self._restore_state()
            elif operator == "Do":
                self._draw_object(resources.XObject[str(operands[0])], resources)
            elif operator in _COPIED.get(len(operands), ()):
                self._content.append(f"{written(operands, len(operands))} {operator}")
            elif operator not in _HARMLESS:
                self.has_omissions = True
        while self._depth > outside:
            self._restore_state()

    def _draw_object(self, source: pikepdf.Object, resources: pikepdf.Object) -> None:
        self.has_omissions |= any(key in source for key in ("/OC", "/Group", "/Ref"))
        if source.Subtype == Name.Form:
            x0, y0, x1, y1 = numbers(source.BBox, 4)
            matrix, box = written(source.get("/Matrix", [1, 0, 0, 1, 0, 0]), 6), written([x0, y0, x1 - x0, y1 - y0], 4)
            self._draw(source, source.get("/Resources", resources), f"{matrix} cm {box} re W n")
            return
        if source.objgen not in self._names:
            self._names[source.objgen] = f"/Image{len(self._names)}"
            self._images[self._names[source.objgen]] = copy_image(self._pdf, source)
        self._content.append(f"{self._names[source.objgen]} Do")

    def _save_state(self) -> None:
        self._depth += 1
        require(self._depth <= _MAX_NESTING)
        self._content.append("q")

    def _restore_state(self) -> None:
        self._depth -= 1
        self._content.append("Q")
