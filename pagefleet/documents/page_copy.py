"""Copying a PDF page with only the objects that it draws, in a time that does not depend on the other pages.

qpdf's own page copy takes all that a page can reach. That is the whole document where pages or form XObjects share one
resource dictionary, or where form fields share a parent.
"""

import io
import re
from collections.abc import Iterator
from copy import copy as shallow_copy
from functools import cached_property
from typing import Any

import pikepdf
from pikepdf import Array, Dictionary, Name, Stream

_PAGE_KEYS = ("/MediaBox", "/CropBox", "/Rotate", "/UserUnit", "/Group", "/Contents")
_RESOURCE_KINDS = ("/XObject", "/Font", "/ExtGState", "/ColorSpace", "/Pattern", "/Shading", "/Properties")
_DEFAULT_COLOUR_SPACES = {"/DefaultGray", "/DefaultRGB", "/DefaultCMYK"}  # They apply without being named.
_INHERITED_BY_FIELDS = ("/FT", "/Ff", "/V", "/DV", "/DA", "/Q", "/Opt", "/MaxLen", "/TI", "/I")
# These entries draw nothing, and may lead to the rest of the document.
_NOT_DRAWN = {"/Parent", "/Reference", "/PieceInfo"}
_NOT_DRAWN_IN_ANNOTATIONS = {"/P", "/Kids", "/A", "/AA", "/PA", "/Dest", "/Popup", "/IRT", "/DR"}
_DEEPEST_FIELD = 32
_NAME = re.compile(rb"/[^\s\0/\[\]<>(){}%]{1,255}")
_ESCAPE = re.compile(rb"#([0-9A-Fa-f]{2})?")
_EVERY_NAME = "*"
_MULTILINE = 4096


class PageCopier:
    def __init__(self, pdf: pikepdf.Pdf) -> None:
        self._pdf = pdf

    def page_file(self, page: pikepdf.Page) -> bytes:
        with self.copy(page) as single:
            return saved(single)

    def copy(self, page: pikepdf.Page) -> pikepdf.Pdf:
        """A PDF of that one page."""
        copy = _Copy()
        target = copy.pdf.add_blank_page().obj
        del target.Contents
        for key in _PAGE_KEYS:
            if (value := copy.of(page.obj.get(key))) is not None:
                target[key] = value
        if isinstance(annotations := page.obj.get("/Annots"), Array):
            self._copy_annotations(annotations, copy, target)
        target.Resources = copy.resources(page.obj.get("/Resources"), _names_in(page.obj.get("/Contents")))
        if copy.layers:
            copy.pdf.Root.OCProperties = self._layer_states(copy.layers)
        return copy.pdf

    def _copy_annotations(self, annotations: Array, copy: "_Copy", target: pikepdf.Object) -> None:
        target.Annots, fields = Array(), []
        for index, source in enumerate(one for one in annotations.as_list() if isinstance(one, Dictionary)):
            annotation = copy.pdf.make_indirect(copy.of(source))
            target.Annots.append(annotation)
            if source.get("/Subtype") == "/Widget":
                for parent in _ancestors(source):
                    for key in _INHERITED_BY_FIELDS:
                        if key not in annotation and (value := copy.of(parent.get(key))) is not None:
                            annotation[key] = value
            elif source.get("/Subtype") == "/FreeText" and "/AP" not in source:
                # pdfium clips such an annotation to one line, but wraps a form field's text.
                annotation.Subtype, annotation.FT, annotation.Ff = Name.Widget, Name.Tx, _MULTILINE
                annotation.V, annotation.DA = annotation.get("/Contents", ""), "/Helv 0 Tf 0 g"
            else:
                continue
            annotation.T = f"field {index}"
            fields.append(annotation)
        if fields:
            form = _dictionary(self._pdf.Root.get("/AcroForm"))
            settings = {key: copy.of(form.get(key)) for key in ("/DA", "/Q", "/NeedAppearances")}
            styles = [one.get("/DA") for one in (form, *fields)]
            names = _names(b" ".join(bytes(style) for style in styles if isinstance(style, pikepdf.String)))
            settings |= {"/Fields": Array(fields), "/DR": copy.resources(form.get("/DR"), names)}
            copy.pdf.Root.AcroForm = Dictionary({key: value for key, value in settings.items() if value is not None})

    def _layer_states(self, layers: dict[tuple[int, int], pikepdf.Object]) -> Dictionary:
        def among(members: set[tuple[int, int]]) -> Array:
            return Array([layer for source, layer in layers.items() if source in members])

        known, on, off, automatic = self._layer_lists
        states = Dictionary(ON=among(on), OFF=among(off))
        if self._layer_settings.get("/BaseState") == "/OFF":
            states.BaseState = Name.OFF
        states.AS = [Dictionary(Event=Name.View, Category=[Name.View], OCGs=among(automatic))]
        return Dictionary(OCGs=among(known), D=states)

    @cached_property
    def _layer_settings(self) -> Dictionary:
        return _dictionary(_dictionary(self._pdf.Root.get("/OCProperties")).get("/D"))

    @cached_property
    def _layer_lists(self) -> list[set[tuple[int, int]]]:
        """All the layers, those that are on, those that are off, and those whose own /Usage decides."""
        settings = self._layer_settings
        on_screen = [one for one in _dictionaries(settings.get("/AS")) if one.get("/Event") == "/View"]
        lists = (
            _dictionaries(_dictionary(self._pdf.Root.get("/OCProperties")).get("/OCGs")),
            _dictionaries(settings.get("/ON")),
            _dictionaries(settings.get("/OFF")),
            [layer for one in on_screen for layer in _dictionaries(one.get("/OCGs"))],
        )
        return [{layer.objgen for layer in layers} for layers in lists]


class _Copy:
    def __init__(self) -> None:
        self.pdf = pikepdf.new()
        self.layers: dict[tuple[int, int], pikepdf.Object] = {}
        self._copies: dict[tuple[int, int], pikepdf.Object] = {}
        # A form XObject may use a resource that only its page or an enclosing form defines.
        self._undefined: set[str] = set()

    def of(self, source: Any) -> Any:
        if not isinstance(source, pikepdf.Object):
            return source
        if source.is_indirect and source.objgen in self._copies:
            return self._copies[source.objgen]
        if isinstance(source, Array):
            array = self._remember(source, Array())
            array.extend([self.of(item) for item in source.as_list()])
            return array
        if not isinstance(source, Dictionary | Stream):
            return self.pdf.copy_foreign(source) if source.is_indirect else shallow_copy(source)
        if source.get("/Type") in ("/Page", "/Pages", "/Catalog"):
            return None
        if source.is_indirect and _is_self_contained(source):
            self._copies[source.objgen] = self.pdf.copy_foreign(source)
            if source.get("/Type") == "/OCG":
                self.layers[source.objgen] = self._copies[source.objgen]
            return self._copies[source.objgen]
        return self._entry_by_entry(source)

    def _entry_by_entry(self, source: Dictionary | Stream) -> pikepdf.Object:
        is_stream = isinstance(source, Stream)
        copy = self._remember(source, self.pdf.make_stream(source.read_raw_bytes()) if is_stream else Dictionary())
        skipped = {"/Length", "/Resources", *_NOT_DRAWN, *(_NOT_DRAWN_IN_ANNOTATIONS if "/Rect" in source else ())}
        for key, value in source.items():
            if key not in skipped and (copied := self.of(value)) is not None:
                copy[key] = copied
        if "/Resources" in source or "/BBox" in source or "/CharProcs" in source:
            names = _names_in(source if is_stream else Array(list(_dictionary(source.get("/CharProcs")).values())))
            if isinstance(resources := source.get("/Resources"), Dictionary):
                copy.Resources = self.resources(resources, names, with_undefined=False)
            else:
                self._undefined |= names
        return copy

    def resources(self, source: object, names: set[str], *, with_undefined: bool = True) -> Dictionary:
        """The part of a resource dictionary that has these names."""
        kinds = {
            kind: named for kind in _RESOURCE_KINDS if isinstance(named := _dictionary(source).get(kind), Dictionary)
        }
        copies: dict[str, dict[str, Any]] = {kind: {} for kind in kinds}
        done: set[str] = set()
        if _EVERY_NAME in names:
            names = {name for named in kinds.values() for name, _ in named.items()}
        pending, outer = names | _DEFAULT_COLOUR_SPACES, self._undefined
        self._undefined = set(outer) if with_undefined else set()
        while pending := (pending | self._undefined) - done:
            done |= pending
            for name in sorted(pending):
                for kind, named in kinds.items():
                    if name in named:  # Unlike `get`, this takes a name that is not valid UTF-8.
                        copies[kind][name] = self.of(named[name])
        self._undefined = outer | done.difference(*copies.values())
        pruned = Dictionary({kind: Dictionary() for kind in kinds})
        for kind, found in copies.items():
            for name, value in found.items():
                if value is not None:
                    pruned[kind][name] = value
        return pruned

    def _remember(self, source: pikepdf.Object, copy: pikepdf.Object) -> pikepdf.Object:
        if source.is_indirect:
            copy = self._copies[source.objgen] = self.pdf.make_indirect(copy)
        return copy


def saved(pdf: pikepdf.Pdf) -> bytes:
    pdf.save(output := io.BytesIO(), deterministic_id=True)
    return output.getvalue()


def _is_self_contained(source: Dictionary | Stream) -> bool:
    """qpdf copies these faster. It is given no images, because it keeps what it copies until the source is closed."""
    return source.get("/Type") in ("/Font", "/OCG") and "/CharProcs" not in source


def _names_in(content: object) -> set[str]:
    """Every name in one content stream or an array of them. A few too many do no harm, so it is not parsed."""
    streams = content.as_list() if isinstance(content, Array) else [content]
    try:
        return {name for stream in streams if isinstance(stream, Stream) for name in _names(_decoded(stream))}
    except pikepdf.PdfError:  # A renderer may still draw part of a damaged stream.
        return {_EVERY_NAME}


def _decoded(stream: Stream) -> bytes:
    return stream.read_bytes(pikepdf.StreamDecodeLevel.specialized)


def _names(content: bytes) -> set[str]:
    """As pikepdf spells them. It has a null character for a # that escapes nothing."""
    written = {name[0] for name in _NAME.finditer(content)}
    unescaped = (_ESCAPE.sub(lambda code: bytes([int(code[1] or b"0", 16)]), name) for name in written)
    return {name.decode(errors="surrogateescape") for name in unescaped}


def _ancestors(field: pikepdf.Object) -> Iterator[pikepdf.Object]:
    for _ in range(_DEEPEST_FIELD):
        if not isinstance(parent := field.get("/Parent"), Dictionary):
            return
        yield (field := parent)


def _dictionary(value: object) -> Dictionary:
    return value if isinstance(value, Dictionary) else Dictionary()


def _dictionaries(value: object) -> list[Dictionary]:
    return [item for item in value.as_list() if isinstance(item, Dictionary)] if isinstance(value, Array) else []
