"""Removing the glyphs that nobody can see from a page, so that no search or copy brings them back.

Each is replaced by a gap of its own width, so the rest of the page stays exactly where it was.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import pikepdf
from PIL import Image

from pagefleet.documents.glyphs import Glyph, Run, glyphs_of, least_size, mark_names, only_page, runs_of
from pagefleet.documents.page_copy import PageCopier, saved
from pagefleet.documents.visibility import Visibility, difference, noticeable, rendered
from pagefleet.exports.searchable.advances import advances_of, codes_of
from pagefleet.exports.searchable.plain_pages import is_plain
from pagefleet.exports.searchable.text_operators import (
    Rewrite,
    ShownText,
    drop_replacement_text,
    empty_unused_forms,
    instruction,
    rewrite_text,
    show,
)

Spare = Callable[[list[Glyph], Visibility], set[Glyph]]
"""Chooses which of a page's hidden glyphs stay."""

_TAG = "PagefleetText"
_MOST_ROUNDS = 4  # pdfium reports only one of the glyphs that are printed on top of each other.
_MOST_GLYPHS = 20_000  # Over all rounds. More, as in a map, could use up the export's time.
_COLLAPSED = 0.02  # In points. A Type 3 font from dvips has a nominal size of 0.12.
_MARGIN = 2  # In pixels.
# Viewers round positions, so a gap in place of a glyph can move the edges of the next ones by part of a pixel.
_MOVED = 128


@dataclass
class _Survey:
    glyphs: list[Glyph]
    visibility: Visibility
    numbers: dict[Run, int]
    texts: dict[int, ShownText]
    hidden: set[Glyph]
    collapsed: set[int]
    """The operators whose text has no size. pdfium reports no glyphs for them, but other readers do."""


@dataclass
class HiddenTextRemover:
    pdf: pikepdf.Pdf
    copier: PageCopier
    _replaced_forms: list[pikepdf.Stream] = field(default_factory=list)
    _changed_pages: set[tuple[int, int]] = field(default_factory=set)

    def remove(self, page: pikepdf.Page, spare: Spare | None = None) -> bool:
        """False if some could not be removed without changing how the page looks."""
        with only_page(self.copier.page_file(page)) as shown:
            if is_plain(shown):
                return True
        for rounds in range(1, _MOST_ROUNDS + 1):
            with self.copier.copy(page) as marked:
                survey = _survey(marked, spare)
                if survey.hidden and rounds * len(survey.glyphs) > _MOST_GLYPHS:
                    return False
                numbers = {survey.numbers[glyph.run] for glyph in survey.hidden}
                advances = advances_of(marked, [survey.texts[number] for number in sorted(numbers)]) if numbers else {}
            if survey.hidden:
                change = self._change_by_removing(page, survey, advances)
                if needed := {glyph for glyph in survey.hidden if _was_seen(glyph, change, survey.visibility)}:
                    survey.hidden -= needed
                    change = self._change_by_removing(page, survey, advances)
                if _moves_anything_else(change, survey):
                    return False
            if not (survey.hidden or survey.collapsed):
                return True
            self._replaced_forms += rewrite_text(self.pdf, page, _removal(survey, advances))
            self._changed_pages.add(page.obj.objgen)
        return False

    def finish(self) -> None:
        empty_unused_forms(self.pdf, self._replaced_forms)
        for element in self.pdf.objects if self._changed_pages and "/StructTreeRoot" in self.pdf.Root else ():
            page = element.get("/Pg") if isinstance(element, pikepdf.Dictionary) else None
            if (
                isinstance(page, pikepdf.Dictionary)
                and page.objgen in self._changed_pages
                and element.get("/S") != "/Figure"
            ):
                drop_replacement_text(element)

    def _change_by_removing(self, page: pikepdf.Page, survey: _Survey, advances: dict[int, list[float]]) -> Image.Image:
        with self.copier.copy(page) as trial:
            rewrite_text(trial, trial.pages[0], _removal(survey, advances))
            with only_page(saved(trial)) as shown:
                return difference(rendered(shown), survey.visibility.shown)


def _survey(single: pikepdf.Pdf, spare: Spare | None) -> _Survey:
    """Each operator is tagged with its number, by which pdfium's glyphs are traced back to it."""
    texts = {}

    def tagged(text: ShownText) -> list[Any]:
        texts[text.number] = text
        return [instruction("BMC", pikepdf.Name(f"/{_TAG}{text.number}")), show(text.items), instruction("EMC")]

    rewrite_text(single, single.pages[0], tagged)
    with only_page(saved(single)) as page:
        runs = runs_of(page)
        glyphs, numbers = glyphs_of(page, runs), {run: _number_of(run) for run in runs}
        unreported = set(runs) - {glyph.run for glyph in glyphs}
        collapsed = {numbers[run] for run in unreported if least_size(run.handle) < _COLLAPSED}
        visibility = Visibility(page, runs, glyphs)
    hidden = set(filter(visibility.is_hidden, glyphs)) - (spare(glyphs, visibility) if spare else set())
    return _Survey(glyphs, visibility, numbers, texts, hidden, collapsed)


def _number_of(run: Run) -> int:
    *_, tag = mark_names(run.handle)
    return int(tag.removeprefix(_TAG))


def _removal(survey: _Survey, advances: dict[int, list[float]]) -> Rewrite:
    by_number = defaultdict[int, list[Glyph]](list)
    for glyph in survey.glyphs:
        by_number[survey.numbers[glyph.run]].append(glyph)

    def without_hidden(text: ShownText) -> list[Any] | None:
        if text.number in survey.collapsed:
            return []
        glyphs = by_number[text.number]
        if survey.hidden.isdisjoint(glyphs):
            return None
        codes, widths = codes_of(text), advances[text.number]
        is_smudge = survey.visibility.is_tiny(glyphs[0]) and survey.hidden.issuperset(glyphs)
        doomed = set(range(len(codes))) if is_smudge else _codes_to_remove(codes, widths, glyphs, survey.hidden)
        items: list[bytes | float] = []
        for index, code in enumerate(codes):
            item = -1000 * widths[index] / (text.state.size or 1) if index in doomed else code
            # Gaps are added up, or their widths would spell the word.
            if items and isinstance(items[-1], bytes) == isinstance(item, bytes):
                items[-1] += item  # type: ignore[operator]
            else:
                items.append(item)
        return [show(items)]

    return without_hidden


def _codes_to_remove(
    codes: list[bytes | float], widths: list[float], glyphs: list[Glyph], hidden: set[Glyph]
) -> set[int]:
    """The codes of the hidden glyphs, and the spaces between them."""
    drawn = [index for index, code in enumerate(codes) if isinstance(code, bytes)]
    if hidden.issuperset(glyphs) and len(glyphs) >= sum(codes[index] != b" " for index in drawn):
        return set(drawn)
    starts, is_hidden = [0, *accumulate(widths)], dict[int, bool]()
    for glyph in glyphs:
        index = min(
            drawn,
            key=lambda index: (round(abs(starts[index] - starts[drawn[0]] - glyph.offset), 3), index in is_hidden),
        )
        is_hidden[index] = is_hidden.get(index, True) and glyph in hidden
    known = sorted(is_hidden)
    between = (range(one, other) for one, other in pairwise(known) if is_hidden[one] and is_hidden[other])
    return {index for index in known if is_hidden[index]}.union(*between).intersection(drawn)


def _was_seen(glyph: Glyph, change: Image.Image, visibility: Visibility) -> bool:
    """A glyph that paints nothing itself can still be seen, as when it clips a gradient."""
    if visibility.is_tiny(glyph) or not glyph.run.clips:
        return False
    return noticeable(change.crop(visibility.pixels(glyph.ink))).getbbox() is not None


def _moves_anything_else(change: Image.Image, survey: _Survey) -> bool:
    if all(map(survey.visibility.is_tiny, survey.hidden)):
        return False  # pdfium may draw a squeezed glyph far outside the box that it reports.
    moved = change.point(lambda shade: 255 * (shade > _MOVED))
    for left, top, right, bottom in (survey.visibility.pixels(glyph.ink) for glyph in survey.hidden):
        moved.paste(0, (left - _MARGIN, top - _MARGIN, right + _MARGIN, bottom + _MARGIN))
    return moved.getbbox() is not None
