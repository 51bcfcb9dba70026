"""Copying an image into a PDF/A with its data unchanged. The numbers in comments are clauses of ISO 19005-2."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import pikepdf
from pikepdf import Array, Dictionary, Name, Stream

from pagefleet.exports.pdfa.values import numbers, require

_FILTERS = {"/FlateDecode", "/RunLengthDecode", "/ASCII85Decode", "/ASCIIHexDecode"}
_IMAGE_FILTERS = {"/DCTDecode", "/CCITTFaxDecode", "/JBIG2Decode", "/JPXDecode"}
_NUMBER_PARAMETERS = ("/Predictor", "/Colors", "/BitsPerComponent", "/Columns", "/Rows", "/K", "/ColorTransform")
_BOOLEAN_PARAMETERS = ("/EndOfLine", "/EncodedByteAlign", "/EndOfBlock", "/BlackIs1")
_ICC_CLASSES, _ICC_CHANNELS = (b"prtr", b"mntr", b"scnr", b"spac"), {b"GRAY": 1, b"RGB ": 3, b"CMYK": 4}
_JP2_SRGB, _JP2_GREY, _JP2_SYCC = 16, 17, 18


def copy_image(pdf: pikepdf.Pdf, source: pikepdf.Object, *, is_mask: bool = False) -> Stream:
    """Only known entries are copied, so those that 6.2.8 forbids, such as /Interpolate, are left behind."""
    require(isinstance(source, Stream) and source.get("/Subtype") == Name.Image)
    image = _copy_stream(pdf, source)
    image.Type, image.Subtype = Name.XObject, Name.Image
    image.Width, image.Height = numbers([source.Width, source.Height])
    is_stencil, is_jpx = _is_true(source.get("/ImageMask")), Name.JPXDecode in _as_list(image.get("/Filter"))
    if is_jpx:
        require(len(image.Filter) == 1 and not source.get("/SMaskInData") and not is_stencil)
        _check_jpx(image.read_raw_bytes())
    if "/BitsPerComponent" in source:
        require(source.BitsPerComponent in ((1,) if is_stencil else (1, 2, 4, 8, 16)))
        image.BitsPerComponent = int(source.BitsPerComponent)
    if is_stencil:
        image.ImageMask = True
    elif "/ColorSpace" in source or not is_jpx:
        image.ColorSpace = _colour_space(pdf, source.ColorSpace)
    for key in ("/Decode", "/Matte", "/Mask", "/SMask"):
        if isinstance(value := source.get(key), Stream):
            require(not is_mask and (key == "/SMask" or _is_true(value.get("/ImageMask"))))
            image[key] = copy_image(pdf, value, is_mask=True)
        elif value is not None:
            image[key] = numbers(value)
    return image


def _is_true(value: object) -> bool:
    return value is True


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value.as_list()) if isinstance(value, Array) else [value]


def _copy_stream(pdf: pikepdf.Pdf, source: pikepdf.Object) -> Stream:
    filters = _as_list(source.get("/Filter"))
    if Name.LZWDecode in filters:  # 6.1.7.2 forbids it, and Flate loses nothing.
        return pdf.make_stream(zlib.compress(source.read_bytes()), Filter=[Name.FlateDecode])
    require({str(name) for name in filters} <= _FILTERS | _IMAGE_FILTERS)
    copy = pdf.make_stream(source.read_raw_bytes())
    if filters:
        copy.Filter = [Name(str(name)) for name in filters]
    if filters and (parameters := _as_list(source.get("/DecodeParms"))):
        copy.DecodeParms = [_parameters(pdf, one) for one in parameters]
    return copy


def _parameters(pdf: pikepdf.Pdf, source: Any) -> Dictionary | None:
    if not isinstance(source, Dictionary):
        return None
    copy = Dictionary({key: numbers([source[key]])[0] for key in _NUMBER_PARAMETERS if key in source})
    for key in _BOOLEAN_PARAMETERS:
        if key in source:
            copy[key] = _is_true(source[key])
    if "/JBIG2Globals" in source:
        copy.JBIG2Globals = pdf.make_stream(source.JBIG2Globals.read_bytes())
    return copy


def _colour_space(pdf: pikepdf.Pdf, source: pikepdf.Object) -> pikepdf.Object:
    """DeviceCMYK is missing, because 6.2.4.3 allows it only with a CMYK output intent, and ours is sRGB."""
    family, *operands = _as_list(source)
    if family in (Name.DeviceGray, Name.DeviceRGB):
        return Name(str(family))
    if family in (Name.CalGray, Name.CalRGB):
        keys = [key for key in ("/WhitePoint", "/BlackPoint", "/Gamma", "/Matrix") if key in operands[0]]
        values = {key: numbers(_as_list(operands[0][key])) for key in keys}
        entries = {key: value[0] if len(value) == 1 else value for key, value in values.items()}
        return Array([Name(str(family)), Dictionary(entries)])
    if family == Name.Indexed:
        base, highest, table = operands
        lookup = pdf.make_stream(table.read_bytes() if isinstance(table, Stream) else bytes(table))
        return Array([Name.Indexed, _colour_space(pdf, base), *numbers([highest]), lookup])
    require(family == Name.ICCBased)
    profile = operands[0].read_bytes()
    is_whole = len(profile) >= max(128, int.from_bytes(profile[:4])) and profile[36:40] == b"acsp"
    require(is_whole and profile[8] < 5 and profile[12:16] in _ICC_CLASSES)  # 6.2.4.2
    require(_ICC_CHANNELS.get(profile[16:20]) == operands[0].N)
    return Array([Name.ICCBased, pdf.make_stream(profile, N=_ICC_CHANNELS[profile[16:20]])])


def _check_jpx(data: bytes) -> None:
    """The usual JP2 files, which are a part of what 6.2.8.3 allows: one colour space, by number, and one bit depth."""
    header = list(_boxes(dict(_boxes(data)).get(b"jp2h", b"")))
    require([kind for kind, _ in header if kind != b"res "] == [b"ihdr", b"colr"])
    channels, depth = struct.unpack_from(">8xHB", dict(header)[b"ihdr"])
    method, space = struct.unpack_from(">B2xI", dict(header)[b"colr"])
    require(method == 1 and depth < 16 and (channels, space) in ((3, _JP2_SRGB), (1, _JP2_GREY), (3, _JP2_SYCC)))


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The type and content of each JPEG 2000 box before the codestream."""
    start = 0
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        if length < 8 or kind == b"jp2c":
            return
        yield kind, data[start + 8 : start + length]
        start += length
