"""Rewriting the operators that show text, in a page and in the form XObjects that it draws."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import pikepdf
from pikepdf import Array, ContentStreamInstruction, Dictionary, Name, Operator, Stream

_DEEPEST_FORM = 32
_REPLACEMENT_TEXT = ("/ActualText", "/Alt", "/E")


@dataclass(frozen=True)
class TextState:
    font: pikepdf.Object | None = None
    size: float = 0
    character_spacing: float = 0
    word_spacing: float = 0


@dataclass(frozen=True)
class ShownText:
    number: int
    """Its position in the order of drawing, which is the same in any copy of the page."""
    state: TextState
    items: list[bytes | float]
    """The strings and the position adjustments, as in the operand of TJ."""


Rewrite = Callable[[ShownText], list[Any] | None]
"""Returns the instructions to use instead, or None to keep the operator."""


def instruction(operator: str, *operands: object) -> ContentStreamInstruction:
    return ContentStreamInstruction(list(operands), Operator(operator))  # type: ignore[arg-type]


def show(items: list[bytes | float]) -> ContentStreamInstruction:
    return instruction("TJ", Array([pikepdf.String(item) if isinstance(item, bytes) else item for item in items]))


def rewrite_text(pdf: pikepdf.Pdf, page: pikepdf.Page, rewrite: Rewrite) -> list[Stream]:
    """A form may be drawn elsewhere too, so a changed copy is drawn in its place. Returns the forms so replaced."""
    rewriter = _Rewriter(pdf, rewrite)
    if changed := rewriter.content(page.obj, page.obj.get("/Resources"), TextState(), ()):
        page.Contents, page.Resources = pdf.make_stream(changed[0]), changed[1]
    return rewriter.replaced


def empty_unused_forms(pdf: pikepdf.Pdf, forms: list[Stream]) -> None:
    """A resource dictionary may still list a form that was replaced, which would keep its text in the file."""
    rewriter = _Rewriter(pdf, lambda _: None)
    for page in pdf.pages if forms else ():
        with suppress(pikepdf.PdfError, TypeError, ValueError):  # A damaged page has been reported already.
            rewriter.content(page.obj, page.obj.get("/Resources"), TextState(), ())
    for form in forms:
        if form.objgen not in rewriter.drawn:
            form.write(b"")


def drop_replacement_text(properties: object) -> None:
    for key in _REPLACEMENT_TEXT:
        if isinstance(properties, Dictionary) and isinstance(properties.get(key), pikepdf.String):
            del properties[key]


@dataclass
class _Rewriter:
    pdf: pikepdf.Pdf
    rewrite: Rewrite
    numbers: "count[int]" = field(default_factory=count)
    replaced: list[Stream] = field(default_factory=list)
    drawn: set[tuple[int, int]] = field(default_factory=set)

    def content(
        self, holder: pikepdf.Object, resources: object, state: TextState, forms: tuple[object, ...]
    ) -> tuple[bytes, Dictionary] | None:
        """The new content and its resources, if anything changed. `forms` are the enclosing form XObjects."""
        resources = resources if isinstance(resources, Dictionary) else Dictionary()
        output, stack, marks, copies, has_changed = list[Any](), list[TextState](), list[object](), {}, False
        for old in pikepdf.parse_content_stream(holder):
            operator, operands, new = str(old.operator), list(old.operands), None
            if operator in ("q", "Q"):
                state = _saved_or_restored(operator, state, stack)
            elif operator in ("BMC", "BDC"):
                marks.append(operands[-1] if operands else None)
            elif operator == "EMC":
                del marks[-1:]
            elif operator == "Do" and (
                copy := self._form(_named(resources, "/XObject", operands), resources, state, forms)
            ):
                copies[name := f"/Pagefleet{copy.objgen[0]}"] = copy
                new = [instruction("Do", Name(name))]
            else:
                state = _changed(state, operator, operands, resources)
                new = self._text(operator, operands, state)
            for mark in marks if new is not None else ():  # It may spell out the text that has gone.
                drop_replacement_text(_named(resources, "/Properties", [mark]) if isinstance(mark, Name) else mark)
            output += [old] if new is None else new
            has_changed |= new is not None
        return (pikepdf.unparse_content_stream(output), _with_forms(resources, copies)) if has_changed else None

    def _text(self, operator: str, operands: list[Any], state: TextState) -> list[Any] | None:
        if operator not in ("Tj", "TJ", "'", '"') or not operands:
            return None
        given = operands[-1].as_list() if isinstance(operands[-1], Array) else operands[-1:]
        items = [bytes(item) if isinstance(item, pikepdf.String) else float(item) for item in given]
        new = self.rewrite(ShownText(next(self.numbers), state, items))
        if new is None or operator in ("Tj", "TJ"):
            return new
        spacing = [instruction("Tw", state.word_spacing), instruction("Tc", state.character_spacing)]
        return [*spacing, instruction("T*"), *new]

    def _form(self, form: object, resources: Dictionary, state: TextState, forms: tuple[object, ...]) -> Stream | None:
        if not isinstance(form, Stream) or form.get("/Subtype") != "/Form":
            return None
        if form.objgen in forms or len(forms) >= _DEEPEST_FORM:
            return None
        self.drawn.add(form.objgen)
        if not (changed := self.content(form, form.get("/Resources", resources), state, (*forms, form.objgen))):
            return None
        self.replaced.append(form)
        copy = self.pdf.make_stream(changed[0])
        for key, value in form.items():
            if key not in ("/Length", "/Filter", "/DecodeParms"):
                copy[key] = value
        copy.Resources = changed[1]
        return copy


def _saved_or_restored(operator: str, state: TextState, stack: list[TextState]) -> TextState:
    if operator == "q":
        stack.append(state)
        return state
    return stack.pop() if stack else state


def _changed(state: TextState, operator: str, operands: list[Any], resources: Dictionary) -> TextState:
    match operator, operands:
        case "Tf", [_, size]:
            return replace(state, font=_named(resources, "/Font", operands), size=float(size))
        case "Tc", [spacing]:
            return replace(state, character_spacing=float(spacing))
        case "Tw", [spacing]:
            return replace(state, word_spacing=float(spacing))
        case '"', [word_spacing, character_spacing, _]:
            return replace(state, word_spacing=float(word_spacing), character_spacing=float(character_spacing))
    return state


def _named(resources: Dictionary, kind: str, operands: list[Any]) -> Any:
    named = resources.get(kind)
    return (
        named.get(operands[0]) if isinstance(named, Dictionary) and operands and isinstance(operands[0], Name) else None
    )


def _with_forms(resources: Dictionary, forms: dict[str, Stream]) -> Dictionary:
    """The names are new, so other pages that share the dictionary are not affected."""
    for name, form in forms.items():
        resources.XObject[name] = form
    return resources
