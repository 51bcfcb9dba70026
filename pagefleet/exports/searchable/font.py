"""A glyphless font that can encode any text. Each character gets the next free code."""

from importlib.resources import files

import pikepdf
from pikepdf import Dictionary, Name

from pagefleet.text.letters import letter_width

DESCENT = 0.2
"""As a share of the font's size, which is a line's whole height."""

_MAP = """/CIDInit /ProcSet findresource begin 12 dict begin begincmap
/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def
/CMapName /Adobe-Identity-UCS def /CMapType 2 def
1 begincodespacerange <0000> <FFFF> endcodespacerange
{}endcmap CMapName currentdict /CMap defineresource pop end end
"""
_MAX_CODES = 0xFFFE


def advance(text: str) -> float:
    return sum(map(letter_width, text)) / 2


class BlankFont:
    def __init__(self, pdf: pikepdf.Pdf) -> None:
        self._pdf, self._codes = pdf, {"\ufffd": "0001"}
        self.object = pdf.make_indirect(Dictionary(Type=Name.Font, Subtype=Name.Type0, Encoding=Name("/Identity-H")))

    def encode(self, text: str) -> str:
        for character in text:
            if character not in self._codes and len(self._codes) < _MAX_CODES:
                self._codes[character] = f"{len(self._codes) + 1:04X}"
        return "".join(self._codes.get(character, "0001") for character in text)

    def finish(self) -> None:
        pdf, name = self._pdf, Name.PagefleetBlank
        program = files(__package__).joinpath("blank.ttf").read_bytes()
        descriptor = Dictionary(Type=Name.FontDescriptor, FontName=name, Flags=5, ItalicAngle=0, StemV=80)
        descriptor.Ascent, descriptor.CapHeight, descriptor.Descent = 800, 800, -200
        descriptor.FontBBox = [0, -200, 500, 800]
        descriptor.FontFile2 = pdf.make_stream(program, Length1=len(program))
        glyphs = Dictionary(Type=Name.Font, Subtype=Name.CIDFontType2, BaseFont=name, DW=500)
        glyphs.W = [1, [round(1000 * advance(character)) for character in self._codes]]
        glyphs.CIDSystemInfo = Dictionary(Registry="Adobe", Ordering="Identity", Supplement=0)
        glyphs.FontDescriptor = pdf.make_indirect(descriptor)
        glyphs.CIDToGIDMap = pdf.make_stream(b"\0\1" * (len(self._codes) + 1))
        pairs = [f"<{code}> <{character.encode('utf-16-be').hex()}>\n" for character, code in self._codes.items()]
        groups = [pairs[start : start + 100] for start in range(0, len(pairs), 100)]
        sections = "".join(f"{len(group)} beginbfchar\n{''.join(group)}endbfchar\n" for group in groups)
        self.object.BaseFont, self.object.DescendantFonts = name, [pdf.make_indirect(glyphs)]
        self.object.ToUnicode = pdf.make_stream(_MAP.format(sections).encode())
