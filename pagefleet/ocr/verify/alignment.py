"""Aligning the printed words with the reply's: by place, then by runs of equal words, in whatever order they come."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from rapidfuzz.distance import Indel

from pagefleet.ocr.verify.words import PrintedWord, ReplyWord, Word

_ANCHOR_WORDS = 3  # A shorter run of equal words may be chance, so it is matched only between two anchors.
_MAX_ROUNDS = 12  # Each round matches one more set of passages that the two readers put in a different order.
_MIN_LETTERS_NEAR_UNREAD = 5  # A short word could be anywhere in a passage that was not recognised.
_MAX_PINNED_WORDS = 2


@dataclass
class Gap:
    """Printed words and reply words that are between the same matches. Both are given as indices."""

    printed: list[int] = field(default_factory=list)
    reply: list[int] = field(default_factory=list)


class Alignment:
    def __init__(self, printed: Sequence[PrintedWord], reply: Sequence[ReplyWord]) -> None:
        self.printed, self.reply = printed, reply
        self.printed_for: dict[int, int] = {}
        self.reply_for: dict[int, int] = {}
        everything = Gap(list(range(len(printed))), list(range(len(reply))))
        for _ in range(_MAX_ROUNDS):
            if not self._match(everything, _ANCHOR_WORDS):
                break
        for size in (2, 1):
            for gap in self._gaps():
                self._match(gap, size)
        self._match_moved_words()
        self.gaps = self._gaps()
        self._reply_words = {printed[one]: reply[other] for one, other in self.reply_for.items()}

    def words_of(self, gap: Gap) -> tuple[list[PrintedWord], list[ReplyWord]]:
        return [self.printed[index] for index in gap.printed], [self.reply[index] for index in gap.reply]

    def printed_around(self, gap: Gap) -> list[PrintedWord]:
        """The matched printed words on either side of the gap."""
        if gap.reply:
            edges = [self.printed_for.get(index, -1) for index in (gap.reply[0] - 1, gap.reply[-1] + 1)]
        else:
            edges = [gap.printed[0] - 1, gap.printed[-1] + 1]
        return [self.printed[index] for index in edges if index in self.reply_for]

    def reply_word_for(self, matched: PrintedWord) -> ReplyWord:
        return self._reply_words[matched]

    def _match(self, within: Gap, size: int) -> bool:
        """Match the longest common subsequence of the unmatched runs of `size` words. Returns whether there was one."""
        printed = _runs_of(size, [index for index in within.printed if index not in self.reply_for], self.printed)
        reply = _runs_of(size, [index for index in within.reply if index not in self.printed_for], self.reply)
        if size < _ANCHOR_WORDS and not all(self.printed[index].key for index in within.printed):
            printed = [(start, key) for start, key in printed if len(key) >= _MIN_LETTERS_NEAR_UNREAD]
        before = len(self.reply_for)
        for same in Indel.opcodes([key for _, key in printed], [key for _, key in reply]).as_matching_blocks():
            for offset in range(same.size):
                for word in range(size):
                    one, other = printed[same.a + offset][0] + word, reply[same.b + offset][0] + word
                    if one not in self.reply_for and other not in self.printed_for:
                        self.reply_for[one], self.printed_for[other] = other, one
        return len(self.reply_for) > before

    def _match_moved_words(self) -> None:
        """The readers may order cells, labels and notes differently, and those are too short to be anchors."""
        gaps = [gap for gap in self._gaps() if not self._is_pinned(gap) and not self._has_unread_print(gap)]
        loose = Gap(
            sorted(index for gap in gaps for index in gap.printed), sorted(index for gap in gaps for index in gap.reply)
        )
        for size in (2, 1):
            for _ in range(_MAX_ROUNDS):
                if not self._match(loose, size):
                    break

    def _has_unread_print(self, gap: Gap) -> bool:
        return not all(self.printed[index].key for index in gap.printed)

    def _is_pinned(self, gap: Gap) -> bool:
        """Whether a word or two stand in place of others, between the same neighbours in both readings."""
        if not (0 < len(gap.printed) <= _MAX_PINNED_WORDS and 0 < len(gap.reply) <= _MAX_PINNED_WORDS):
            return False
        neighbours = self.reply_for.get(gap.printed[0] - 1), self.reply_for.get(gap.printed[-1] + 1)
        return neighbours == (gap.reply[0] - 1, gap.reply[-1] + 1)

    def _gaps(self) -> list[Gap]:
        """Unmatched runs form one gap if they touch the same match, or the same end of a block, on the same side."""
        placed = {word.block for word in self.printed}
        runs: list[tuple[Gap, list[object]]] = []
        for run, edges in _unmatched_runs(self.printed, {index: index for index in self.reply_for}, placed):
            runs.append((Gap(printed=run), edges))
        for run, edges in _unmatched_runs(self.reply, self.printed_for, placed):
            runs.append((Gap(reply=run), edges))
        touching = defaultdict(list)
        for number, (_, edges) in enumerate(runs):
            for edge in edges:
                touching[edge].append(number)
        gaps, seen = [], set()
        for first in range(len(runs)):
            gap, waiting = Gap(), [first]
            while waiting:
                if (number := waiting.pop()) not in seen:
                    seen.add(number)
                    gap.printed += runs[number][0].printed
                    gap.reply += runs[number][0].reply
                    waiting += [other for edge in runs[number][1] for other in touching[edge]]
            if gap.printed or gap.reply:
                gaps.append(Gap(sorted(gap.printed), sorted(gap.reply)))
        return gaps


def _runs_of(size: int, indices: list[int], words: Sequence[Word]) -> list[tuple[int, str]]:
    """Where each run of that many consecutive, recognised words starts, and its keys."""
    runs = (
        (start, words[start : start + size])
        for start, last in zip(indices, indices[size - 1 :], strict=False)
        if last == start + size - 1
    )
    return [(start, " ".join(word.key for word in run)) for start, run in runs if all(word.key for word in run)]


def _unmatched_runs(
    words: Sequence[Word], matches: dict[int, int], placed: set[int | None]
) -> Iterator[tuple[list[int], list[object]]]:
    """Each run, with what it touches on each side. `placed` are the blocks that have print inside their boxes."""

    def region(index: int) -> int | None:
        return words[index].block if words[index].block in placed else None

    for (is_matched, block), indices in groupby(range(len(words)), lambda index: (index in matches, region(index))):
        if not is_matched:
            run = list(indices)
            edges: list[object] = []
            for side, beside in (("after", run[0] - 1), ("before", run[-1] + 1)):
                is_inside = 0 <= beside < len(words) and region(beside) == block
                edges.append((side, "match", matches[beside]) if is_inside else (side, "block", block))
            yield run, edges
