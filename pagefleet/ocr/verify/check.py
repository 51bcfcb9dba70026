"""One page's check and its outcome. The functions here run in a pool process."""

from dataclasses import dataclass, field, replace

from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.verify.comparison import Comparison, Finding
from pagefleet.ocr.verify.quick import QuickReading
from pagefleet.ocr.verify.second_reader import pixels_of, read_every_line
from pagefleet.ocr.verify.word_boxes import with_aligned_lines
from pagefleet.ocr.verify.words import letters_in
from pagefleet.schemas.results import Block

_UNJUDGED_TOLERANCE = 10  # In letters.


@dataclass(frozen=True)
class Check:
    mode: str
    lines: list[FoundLine]
    """The second reader's."""
    blocks: list[Block]
    """The model's, with line and word boxes."""
    findings: list[Finding]
    coverage: float
    disputed_share: float
    """The share of the page's letters that the findings are about."""
    differing_share: float
    """The share that differs elsewhere, too slightly to be a finding."""
    settled: list[Finding] = field(default_factory=list)
    """The findings that went away when the model read their blocks again."""


def check_fully(lines: list[FoundLine], page: RenderedPage, blocks: list[Block]) -> Check:
    return _check("full", lines, page, Comparison(lines, blocks, page), [])


def check_quickly(page_file: bytes, dpi: int, page: RenderedPage, blocks: list[Block]) -> Check:
    """A page is never flagged on the quick reading alone: if that finds anything, every line is read."""
    quick = QuickReading(pixels_of(page_file, dpi, page), page, blocks)
    if not quick.comparison.findings:
        return _check("quick", quick.lines, page, quick.comparison, [])
    return replace(check_fully(read_every_line(page_file, dpi, page), page, blocks), mode="quick")


def check_again(check: Check, page: RenderedPage, reread: dict[int, Block]) -> Check:
    """Each block that the model has read again replaces the first reading, if the second reader confirms it."""
    best, settled = Comparison(check.lines, check.blocks, page), []
    for index, block in reread.items():
        other = Comparison(check.lines, [*best.blocks[:index], block, *best.blocks[index + 1 :]], page)
        if _settles(best, other, index):
            settled += [finding for finding in best.findings if finding.block == index]
            best = other
    return _check(check.mode, check.lines, page, best, settled)


def _settles(before: Comparison, after: Comparison, index: int) -> bool:
    elsewhere = [finding for finding in before.findings if finding.block != index]
    # Silence is not agreement: the new reading may have dropped, or garbled, text that cannot be judged.
    is_judged_alike = abs(after.unjudged[index] - before.unjudged[index]) <= _UNJUDGED_TOLERANCE
    hides_text = _uncheckable_letters(after) > _uncheckable_letters(before)
    is_closer = _distance(after) < _distance(before)
    return is_judged_alike and is_closer and not hides_text and all(finding in elsewhere for finding in after.findings)


def _uncheckable_letters(made: Comparison) -> int:
    return letters_in([word for word in made.alignment.reply if not word.is_checkable])


def _distance(made: Comparison) -> int:
    return made.disputed_letters + made.minor_letters + made.left_out_letters


def _check(mode: str, lines: list[FoundLine], page: RenderedPage, made: Comparison, settled: list[Finding]) -> Check:
    blocks = with_aligned_lines(list(made.blocks), made.alignment, (0, 0, page.width, page.height))
    disputed, differing = (count / max(1, made.letters) for count in (made.disputed_letters, made.minor_letters))
    return Check(mode, lines, blocks, made.findings, made.coverage, disputed, differing, settled)
