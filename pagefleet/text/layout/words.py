"""Cutting a line between its words, where the detector has joined what belongs apart."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from pagefleet.text.layout.lines import Line, enclose

Span = tuple[float, float]


def word_spans(line: Line) -> list[Span]:
    """Each word's left and right edges on the deskewed page. Without word boxes, the line counts as one word."""
    left, _, right, _ = line.bbox
    runs_rightwards = all(before[0] < after[0] for before, after in pairwise(line.words))
    if len(line.words) != len(line.text.split()) or not line.words or not runs_rightwards or right <= left:
        return [(line.left, line.right)]
    scale = line.width / (right - left)
    return [(line.left + scale * (box[0] - left), line.left + scale * (box[2] - left)) for box in line.words]


def cut_before(line: Line, indices: Iterable[int]) -> list[Line]:
    """The pieces of the line, when it is cut before each of these words."""
    if not (cuts := sorted(set(indices) - {0})):
        return [line]
    words, spans = line.text.split(), word_spans(line)
    return [
        replace(
            line,
            text=" ".join(words[start:end]),
            left=spans[start][0] if start else line.left,
            right=spans[end - 1][1] if end < len(words) else line.right,
            bbox=enclose(line.words[start:end]),
            words=line.words[start:end],
        )
        for start, end in pairwise([0, *cuts, len(words)])
    ]
