"""Reading one page with a served model: whole, then warmer, then by blocks, then smaller."""

import asyncio
import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

from pagefleet.ocr.engines.served import reasons
from pagefleet.ocr.engines.served.adapter import USUALLY_RETRIED, BlockMode, ModelAdapter, Prompt, Region, Sampling
from pagefleet.ocr.engines.served.generation import Answer, Generator, Question
from pagefleet.ocr.engines.served.loops import find_layout_loop
from pagefleet.ocr.engines.served.pictures import Drawer, Picture, View, padded_size
from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Block
from pagefleet.text.markup import leaves_an_element_open

_BLOCKS_AT_ONCE = 4
_PAUSE_AFTER_ERROR = 1
_TRIES_AT_A_FULL_WINDOW = 2
_FEWEST_WORDS_TO_MISS = 20
_CUT_ENDINGS = ("cap", "window", "restarted")


@dataclass
class Outcome:
    """One way of reading the page, and how far it got."""

    blocks: list[Block] = field(default_factory=list)
    fault: str | None = None
    """None when whole; else an answer's ending, `empty_reply`, `no_markup` or `wrong_rotation`."""
    error: str | None = None
    places: list[Box] | None = None
    doubts: list[Reason] = field(default_factory=list)
    reply: str = ""
    """As the model gave it, before a parser tidied any damaged character away."""
    sheet: RenderedPage | None = None
    """The page as it was turned for this reading."""
    turn: int | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @property
    def rank(self) -> tuple[bool, int]:
        return self.fault is None, sum(len(block.text) for block in self.blocks)

    @property
    def cut(self) -> bool:
        return self.fault in _CUT_ENDINGS

    @property
    def words(self) -> set[str]:
        return {word for block in self.blocks for word in re.findall(r"[^\W\d_]{2,}", block.text.lower())}

    def lost_the_words_of(self, other: "Outcome") -> bool:
        """A fallback that ends well but has little of what a cut-off reply had read is not the whole page."""
        if self.fault or not other.cut or len(other.words) < _FEWEST_WORDS_TO_MISS:
            return False
        # With boxes, the ink check finds what a reading has left out.
        least = 1 / 3 if any(block.bbox for block in self.blocks + other.blocks) else 0.9
        return len(self.words) < least * len(other.words)


@dataclass
class PageRun:
    """Holds all that belongs to one page, so that pages in flight share nothing but the server."""

    adapter: ModelAdapter
    generator: Generator
    sheet: RenderedPage
    drawer: Drawer
    outcomes: list[Outcome] = field(default_factory=list)
    _turned: int = 0

    @property
    def best(self) -> Outcome:
        trusted = [one for one in self.outcomes if not any(one.lost_the_words_of(other) for other in self.outcomes)]
        return max(trusted, key=lambda outcome: outcome.rank, default=Outcome(fault="deadline"))

    async def read(self, picture: Picture) -> None:
        fault = await self._read_whole("page", picture)
        # The cap is the user's own limit, and a server that fails would fail the other ways too.
        if fault in (None, "cap", "restarted", "error", "wrong_rotation"):
            return
        if self.adapter.block_mode:
            await self._read_blocks(self.adapter.block_mode, picture)
        if fault == "window" and self.best.fault and self.adapter.smaller_image_saves_tokens:
            (smaller,) = await self.drawer.views(self.sheet, [View(scale=min(0.7, self._scale_to_leave_room(picture)))])
            await self._read_whole("smaller_page", smaller)

    async def _read_whole(self, kind: str, picture: Picture) -> str | None:
        samplings = self.adapter.samplings
        for tries, sampling in enumerate(samplings, 1):
            answer = Answer()
            try:
                await self.generator.answer(self._question(kind, picture, self.adapter.page_prompt, sampling), answer)
            finally:
                outcome = self._parse_whole(answer)
                self.outcomes.append(outcome)
            # With no room left for a reply, no request was made, and none would be.
            if outcome.fault not in self.adapter.retried or tries == len(samplings) or answer.last_attempt is None:
                break
            if outcome.fault == "window" and tries >= _TRIES_AT_A_FULL_WINDOW:
                break
            if outcome.fault == "error":
                await asyncio.sleep(_PAUSE_AFTER_ERROR)
            elif outcome.turn and kind == "page":
                self._turned += outcome.turn
                self.sheet, turned = await self.drawer.page(self._turned)
                picture = turned or picture
        return outcome.fault

    def _parse_whole(self, answer: Answer) -> Outcome:
        parsed = self.adapter.parse_page(answer.text, *padded_size(self.sheet.width, self.sheet.height))
        for block, span in parsed.blocks:
            block.bbox = block.bbox and self._on_page(block.bbox)
            block.confidence = answer.confidence(span)
        outcome = Outcome([block for block, _ in parsed.blocks], _fault(answer, parsed.recognised), answer.error)
        outcome.reply, outcome.sheet = answer.text, self.sheet
        outcome.turn, outcome.diagnostics, outcome.doubts = parsed.turn, parsed.diagnostics, parsed.doubts
        if parsed.turn is not None and outcome.fault is None and answer.last_attempt:
            outcome.fault = answer.last_attempt.fault = "wrong_rotation"
        if parsed.malformed and outcome.fault is None:
            outcome.doubts.append(reasons.malformed())
        return outcome

    async def _read_blocks(self, mode: BlockMode, picture: Picture) -> None:
        regions = await self._read_layout(mode, picture)
        if not any(region.has_text for region in regions):
            return
        answers = {number: Answer() for number, region in enumerate(regions) if region.has_text}
        crops = await self.drawer.views(self.sheet, [View(regions[number].bbox) for number in answers])
        turns = asyncio.Semaphore(_BLOCKS_AT_ONCE)
        tasks = [
            asyncio.create_task(self._read_block(mode, number, regions[number], crop, answers, turns))
            for number, crop in zip(answers, crops, strict=True)
        ]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self.outcomes.append(_join_blocks(mode, regions, answers))

    async def _read_layout(self, mode: BlockMode, picture: Picture) -> list[Region]:
        (small,) = await self.drawer.views(
            self.sheet, [View(scale=min(mode.layout_scale, self._scale_to_leave_room(picture)))]
        )
        for sampling in self.adapter.samplings[:2]:
            answer = Answer()
            question = self._question("layout", small, mode.layout_prompt, sampling)
            await self.generator.answer(replace(question, find_loop=find_layout_loop), answer)
            if answer.ending not in ("whole", "loop"):
                break
            regions = mode.parse_layout(answer.text, *padded_size(self.sheet.width, self.sheet.height))
            if not _fault(answer, bool(regions)):
                return [replace(region, bbox=self._on_page(region.bbox)) for region in regions]
        return []

    def _on_page(self, box: Box) -> Box:
        x0, y0, x1, y1 = map(min, box, (self.sheet.width, self.sheet.height) * 2)
        return x0, y0, x1, y1

    async def _read_block(
        self,
        mode: BlockMode,
        number: int,
        region: Region,
        crop: Picture,
        answers: dict[int, Answer],
        turns: asyncio.Semaphore,
    ) -> None:
        async with turns:
            if (scale := self._scale_to_leave_room(crop)) < 1:
                (crop,) = await self.drawer.views(self.sheet, [View(region.bbox, scale)])
            # The layout's estimate lets a block that really repeats itself through the loop guard.
            honest = round(1.25 * region.expected_characters) + 100
            for sampling in self.adapter.samplings[:2]:
                answers[number] = answer = Answer()
                question = self._question("block", crop, mode.block_prompt, sampling, number + 1, honest)
                await self.generator.answer(question, answer)
                if _block_fault(answer) not in USUALLY_RETRIED:
                    return

    def _question(
        self,
        kind: str,
        picture: Picture,
        prompt: Prompt,
        sampling: Sampling,
        block: int | None = None,
        honest_characters: int = 0,
    ) -> Question:
        estimate = self.adapter.image_tokens(picture.width, picture.height)
        return Question(kind, picture, prompt, sampling, estimate, block, honest_characters)

    def _scale_to_leave_room(self, picture: Picture) -> float:
        """The scale at which the picture takes at most half of the window, and still shows its print."""
        tokens = self.adapter.image_tokens(picture.width, picture.height)
        return min(1.0, max(0.35, math.sqrt(self.generator.trace.budget.window / 2 / tokens)))


def _fault(answer: Answer, in_format: bool) -> str | None:
    if answer.ending != "whole":
        return answer.ending
    fault = "empty_reply" if not answer.text.strip() else None if in_format else "no_markup"
    if fault and answer.last_attempt:
        answer.last_attempt.fault = fault
    return fault


def _block_fault(answer: Answer) -> str | None:
    return _fault(answer, bool(re.search("<[A-Za-z]", answer.text)) and not leaves_an_element_open(answer.text))


def _join_blocks(mode: BlockMode, regions: list[Region], answers: dict[int, Answer]) -> Outcome:
    outcome = Outcome(reply="\n".join(answer.text for answer in answers.values()))
    faults: dict[str, list[Box]] = {}
    for number, region in enumerate(regions):
        answer = answers.get(number, Answer())
        block = mode.parse_block(answer.text, region)
        block.confidence = answer.confidence(slice(0, len(answer.text)))
        outcome.blocks.append(block)
        if region.has_text and (fault := _block_fault(answer)):
            faults.setdefault(fault, []).append(region.bbox)
            outcome.error = answer.error or outcome.error
    if faults:
        outcome.fault = min(faults, key=["deadline", "error", *_CUT_ENDINGS, "loop", "empty_reply", "no_markup"].index)
        outcome.places = [box for boxes in faults.values() for box in boxes]
    return outcome
