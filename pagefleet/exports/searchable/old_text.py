"""Removing an earlier OCR layer from a page: text that is invisible, or that lies under the scan."""

from dataclasses import dataclass, field, replace
from typing import Any

import pikepdf
from pikepdf import Matrix, Rectangle

_SHOW_TEXT = {"Tj", "TJ", "'", '"'}
_INVISIBLE = 3
_DEEPEST_FORM = 8
_SCAN_SHARE, _COVERED_SHARE = 0.6, 0.99


@dataclass(frozen=True)
class _State:
    matrix: Matrix = field(default_factory=Matrix)
    mode: int = 0
    opacity: float = 1
    blends: bool = False
    """A clip, a blend mode, a soft mask or optional content may hide some or all of what is painted."""


@dataclass
class Findings:
    inspect_only: bool
    has_scan: bool = False
    hidden_text: bool = False
    visible_text: bool = False
    # A page's q and Q operators may be unbalanced, and our text layer must start from the default graphics state.
    unopened: int = 0
    unclosed: int = 0


def remove_old_text(pdf: pikepdf.Pdf, page: pikepdf.Page, box: tuple[float, ...], *, inspect_only: bool) -> Findings:
    findings = Findings(inspect_only)
    if "/Contents" in page.obj:
        cleaned = _clean(page.obj, page.obj.get("/Resources"), _State(), Rectangle(*box), findings, set())
        if cleaned is not None:
            page.Contents = pdf.make_stream(cleaned)
    return findings


def _clean(
    holder: pikepdf.Object, resources: object, state: _State, box: Rectangle, findings: Findings, forms: set[object]
) -> bytes | None:
    """Returns the new content stream if any text was removed. `forms` are the enclosing form XObjects."""
    instructions = pikepdf.parse_content_stream(holder)
    stack: list[_State] = []
    runs: list[dict[int, bool]] = [{}]  # For each text object, whether each piece of its text is hidden.
    unopened = 0
    for index, instruction in enumerate(instructions):
        operator, operands = str(instruction.operator), list(instruction.operands)
        if operator == "q":
            stack.append(state)
        elif operator == "Q":
            unopened, state = unopened + (not stack), stack.pop() if stack else state
        elif operator == "BT":
            runs.append({})
        elif operator in _SHOW_TEXT:
            runs[-1][index] = state.mode == _INVISIBLE or (state.mode == 0 and state.opacity == 0)
        elif operator == "Do" and isinstance(xobject := _resource(resources, "/XObject", operands), pikepdf.Stream):
            findings.has_scan |= (share := _share_of_page(xobject, state, box)) >= _SCAN_SHARE
            if share >= _COVERED_SHARE and _is_opaque(xobject, state):
                runs = [dict.fromkeys(run, True) for run in runs]
            _clean_form(xobject, resources, state, box, findings, forms)
        elif operator in ("W", "W*"):
            state = state if index and _spans(instructions[index - 1], state, box) else replace(state, blends=True)
        else:
            state = _changed(state, operator, operands, resources)
    if not forms:
        findings.unopened, findings.unclosed = unopened, len(stack)
    # Visible text is positioned after the hidden text before it, so a text object that has both is left unchanged.
    hidden = {index for run in runs if all(run.values()) for index in run}
    findings.visible_text |= not all(all(run.values()) for run in runs)
    findings.hidden_text |= bool(hidden)
    kept = [instruction for index, instruction in enumerate(instructions) if index not in hidden]
    return pikepdf.unparse_content_stream(kept) if hidden and not findings.inspect_only else None


def _clean_form(
    form: pikepdf.Stream, resources: object, state: _State, box: Rectangle, findings: Findings, forms: set[object]
) -> None:
    if form.get("/Subtype") == "/Form" and form.objgen not in forms and len(forms) < _DEEPEST_FORM:
        state = replace(state, matrix=Matrix(*map(float, form.get("/Matrix", [1, 0, 0, 1, 0, 0]))) @ state.matrix)
        cleaned = _clean(form, form.get("/Resources", resources), state, box, findings, {*forms, form.objgen})
        if cleaned is not None:
            form.write(cleaned)


def _changed(state: _State, operator: str, operands: list[pikepdf.Object], resources: object) -> _State:
    if operator == "cm" and len(operands) == 6:
        return replace(state, matrix=Matrix(*map(float, operands)) @ state.matrix)
    if operator == "Tr" and operands:
        mode = int(operands[0])
        return replace(state, mode=mode, blends=state.blends or mode > _INVISIBLE)  # Modes 4 to 7 clip.
    if operator == "gs" and isinstance(graphics := _resource(resources, "/ExtGState", operands), pikepdf.Dictionary):
        blends = graphics.get("/BM", "/Normal") != "/Normal" or graphics.get("/SMask", "/None") != "/None"
        return replace(state, opacity=float(graphics.get("/ca", state.opacity)), blends=state.blends or blends)
    return replace(state, blends=True) if operator == "BDC" and "/OC" in operands[:1] else state


def _resource(resources: object, kind: str, operands: list[pikepdf.Object]) -> object:
    named = resources.get(kind) if isinstance(resources, pikepdf.Dictionary) else None
    return named.get(str(operands[0])) if isinstance(named, pikepdf.Dictionary) and operands else None


def _is_opaque(image: pikepdf.Stream, state: _State) -> bool:
    see_through = any(key in image for key in ("/SMask", "/Mask", "/SMaskInData", "/OC")) or image.get("/ImageMask")
    return not (see_through or state.blends or state.opacity < 1)


def _share_of_page(xobject: pikepdf.Stream, state: _State, box: Rectangle) -> float:
    return _share(state.matrix.transform(Rectangle(0, 0, 1, 1)), box) if xobject.get("/Subtype") == "/Image" else 0


def _spans(path: Any, state: _State, box: Rectangle) -> bool:
    """Many writers clip to the page itself, which hides nothing."""
    if str(path.operator) != "re" or len(path.operands) != 4:
        return False
    x, y, width, height = map(float, path.operands)
    return _share(state.matrix.transform(Rectangle(x, y, x + width, y + height)), box) >= _COVERED_SHARE


def _share(area: Rectangle, box: Rectangle) -> float:
    width, height = min(area.urx, box.urx) - max(area.llx, box.llx), min(area.ury, box.ury) - max(area.lly, box.lly)
    return max(0, width) * max(0, height) / (box.width * box.height)
