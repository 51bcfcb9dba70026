"""The strategies for reading one page with a served model, in the order in which they are tried.

1. The whole page, retried at higher temperatures.
2. Block mode, if the model has one: the layout, then a crop of each region.
3. The whole page as a smaller image, if the context length was the limit.
4. A crop of each block that verification disputes.
"""

import asyncio
import math
import re
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from pagefleet.ocr.engines.served import reasons
from pagefleet.ocr.engines.served.accents import DAMAGE
from pagefleet.ocr.engines.served.adapter import RETRIED_FAULTS, BlockMode, ModelAdapter, Prompt, Region, Sampling
from pagefleet.ocr.engines.served.generation import Completion, Generator, Request
from pagefleet.ocr.engines.served.images import EncodedImage, Renderer, View, padded_size
from pagefleet.ocr.engines.served.loops import find_layout_loop
from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Block
from pagefleet.text.markup import html_to_text, leaves_an_element_open

_CONCURRENT_BLOCKS = 4
_PAUSE_AFTER_ERROR = 1
_ATTEMPTS_AT_CONTEXT_LIMIT = 2
_MIN_WORDS_TO_COMPARE = 20
_CUT_OFF_REASONS = ("cap", "window", "restarted")
WORST_FAULTS_FIRST = ("deadline", "error", *_CUT_OFF_REASONS, "loop", "empty_reply", "no_markup", "wrong_rotation")


@dataclass
class Outcome:
    """The result of one attempt to read the page."""

    blocks: list[Block] = field(default_factory=list)
    fault: str | None = None
    """None on success. Otherwise a `StopReason`, `empty_reply`, `no_markup` or `wrong_rotation`."""
    error: str | None = None
    faulty_boxes: list[Box] | None = None
    warnings: list[Reason] = field(default_factory=list)
    reply: str = ""
    """The raw text, since a parser may remove damaged characters."""
    rendered: RenderedPage | None = None
    """The page as it was rotated for this attempt."""
    rotation: int | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @property
    def rank(self) -> tuple[bool, int]:
        return self.fault is None, sum(len(block.text) for block in self.blocks)

    @property
    def cut(self) -> bool:
        return self.fault in _CUT_OFF_REASONS

    @property
    def words(self) -> set[str]:
        return {word for block in self.blocks for word in re.findall(r"[^\W\d_]{2,}", block.text.lower())}

    def lost_the_words_of(self, other: "Outcome") -> bool:
        """A retry that finishes, but with far fewer words than a cut-off reply had, has not read the whole page."""
        if self.fault or not other.cut or len(other.words) < _MIN_WORDS_TO_COMPARE:
            return False
        # The limit can be loose when there are boxes, since the ink check then finds skipped text.
        min_fraction = 1 / 3 if any(block.bbox for block in self.blocks + other.blocks) else 0.9
        return len(self.words) < min_fraction * len(other.words)


@dataclass
class PageRun:
    """All the state of one page, so that pages in flight share nothing but the server."""

    adapter: ModelAdapter
    generator: Generator
    rendered: RenderedPage
    renderer: Renderer
    outcomes: list[Outcome] = field(default_factory=list)
    _extra_rotation: int = 0

    @property
    def best(self) -> Outcome:
        trusted = [one for one in self.outcomes if not any(one.lost_the_words_of(other) for other in self.outcomes)]
        return max(trusted, key=lambda outcome: outcome.rank, default=Outcome(fault="deadline"))

    async def read(self, image: EncodedImage) -> None:
        fault = await self._read_page("page", image)
        # max_tokens is the user's own limit, and a failing server would fail the other strategies too.
        if fault in (None, "cap", "restarted", "error", "wrong_rotation"):
            return
        if self.adapter.block_mode:
            await self._read_blocks(self.adapter.block_mode, image)
        if fault == "window" and self.best.fault and self.adapter.smaller_image_saves_tokens:
            view = View(scale=min(0.7, self._scale_to_leave_room(image)))
            (smaller,) = await self.renderer.views(self.rendered, [view])
            await self._read_page("smaller_page", smaller)

    async def read_again(self, blocks: dict[int, Block], results: dict[int, Block]) -> None:
        """Each block whose crop gets a sound reply is added to `results`, under the same index."""
        crops = await self.renderer.views(self.rendered, [View(block.bbox) for block in blocks.values()])
        mode = self.adapter.block_mode
        prompt = mode.block_prompt if mode else self.adapter.page_prompt
        for (index, block), crop in zip(blocks.items(), crops, strict=True):
            completion = Completion()
            request = self._request("disputed_block", crop, prompt, self.adapter.samplings[0], index + 1)
            await self.generator.complete(request, completion)
            if completion.stop_reason == "error":
                return
            html = self._html_of_crop(completion, block, crop)
            if (text := html_to_text(html)) and ("<td" in html) == ("<td" in block.html):
                confidence = completion.confidence(slice(0, len(completion.text)))
                results[index] = block.model_copy(update={"text": text, "html": html, "confidence": confidence})

    def _html_of_crop(self, completion: Completion, block: Block, crop: EncodedImage) -> str:
        """Empty if anything is wrong with the reply."""
        assert block.bbox
        if DAMAGE.search(completion.text):
            return ""
        if mode := self.adapter.block_mode:
            region = Region(block.label, block.bbox, True, 0)
            return "" if _block_fault(completion) else mode.parse_block(completion.text, region).html
        parsed = self.adapter.parse_page(completion.text, crop.width, crop.height)
        is_sound = not (_fault(completion, parsed.recognised) or parsed.malformed or parsed.warnings)
        return "".join(part.html for part, _ in parsed.blocks if part.text) if is_sound else ""

    async def _read_page(self, kind: str, image: EncodedImage) -> str | None:
        samplings = self.adapter.samplings
        for attempt, sampling in enumerate(samplings, 1):
            completion = Completion()
            try:
                request = self._request(kind, image, self.adapter.page_prompt, sampling)
                await self.generator.complete(request, completion)
            finally:
                outcome = self._parse_page(completion)
                self.outcomes.append(outcome)
            prompt_fills_context = completion.last_attempt is None  # So no request was sent, and none would be.
            if outcome.fault not in self.adapter.retried_faults or attempt == len(samplings) or prompt_fills_context:
                break
            if outcome.fault == "window" and attempt >= _ATTEMPTS_AT_CONTEXT_LIMIT:
                break
            if outcome.fault == "error":
                await asyncio.sleep(_PAUSE_AFTER_ERROR)
            elif outcome.rotation and kind == "page":
                self._extra_rotation += outcome.rotation
                self.rendered, image = await self.renderer.rotated(self._extra_rotation)
        return outcome.fault

    def _parse_page(self, completion: Completion) -> Outcome:
        parsed = self.adapter.parse_page(completion.text, *padded_size(self.rendered.width, self.rendered.height))
        for block, span in parsed.blocks:
            block.bbox = block.bbox and self._on_page(block.bbox)
            block.confidence = completion.confidence(span)
        blocks = [block for block, _ in parsed.blocks]
        outcome = Outcome(blocks, _fault(completion, parsed.recognised), completion.error)
        outcome.reply, outcome.rendered = completion.text, self.rendered
        outcome.rotation, outcome.diagnostics, outcome.warnings = parsed.rotation, parsed.diagnostics, parsed.warnings
        if parsed.rotation is not None and outcome.fault is None and completion.last_attempt:
            outcome.fault = completion.last_attempt.fault = "wrong_rotation"
        if parsed.malformed and outcome.fault is None:
            outcome.warnings.append(reasons.malformed())
        return outcome

    async def _read_blocks(self, mode: BlockMode, image: EncodedImage) -> None:
        regions = await self._read_layout(mode, image)
        if not any(region.has_text for region in regions):
            return
        completions = {number: Completion() for number, region in enumerate(regions) if region.has_text}
        crops = await self.renderer.views(self.rendered, [View(regions[number].bbox) for number in completions])
        slots = asyncio.Semaphore(_CONCURRENT_BLOCKS)
        try:
            await run_together(
                self._read_block(mode, number, regions[number], crop, completions, slots)
                for number, crop in zip(completions, crops, strict=True)
            )
        finally:
            self.outcomes.append(_join_blocks(mode, regions, completions))

    async def _read_layout(self, mode: BlockMode, image: EncodedImage) -> list[Region]:
        view = View(scale=min(mode.layout_scale, self._scale_to_leave_room(image)))
        (small,) = await self.renderer.views(self.rendered, [view])
        for sampling in self.adapter.samplings[:2]:
            completion = Completion()
            request = self._request("layout", small, mode.layout_prompt, sampling)
            await self.generator.complete(replace(request, find_loop=find_layout_loop), completion)
            if completion.stop_reason not in ("complete", "loop"):
                break
            regions = mode.parse_layout(completion.text, *padded_size(self.rendered.width, self.rendered.height))
            if not _fault(completion, bool(regions)):
                return [replace(region, bbox=self._on_page(region.bbox)) for region in regions]
        return []

    def _on_page(self, box: Box) -> Box:
        x0, y0, x1, y1 = map(min, box, (self.rendered.width, self.rendered.height) * 2)
        return x0, y0, x1, y1

    async def _read_block(
        self,
        mode: BlockMode,
        number: int,
        region: Region,
        crop: EncodedImage,
        completions: dict[int, Completion],
        slots: asyncio.Semaphore,
    ) -> None:
        async with slots:
            if (scale := self._scale_to_leave_room(crop)) < 1:
                (crop,) = await self.renderer.views(self.rendered, [View(region.bbox, scale)])
            # The layout's length estimate lets a block that really repeats itself pass the loop check.
            expected = round(1.25 * region.expected_tokens) + 100
            for sampling in self.adapter.samplings[:2]:
                completions[number] = completion = Completion()
                request = self._request("block", crop, mode.block_prompt, sampling, number + 1, expected)
                await self.generator.complete(request, completion)
                if _block_fault(completion) not in RETRIED_FAULTS:
                    return

    def _request(
        self,
        kind: str,
        image: EncodedImage,
        prompt: Prompt,
        sampling: Sampling,
        block: int | None = None,
        expected_tokens: int = 0,
    ) -> Request:
        estimate = self.adapter.image_tokens(image.width, image.height)
        return Request(kind, image, prompt, sampling, estimate, block, expected_tokens)

    def _scale_to_leave_room(self, image: EncodedImage) -> float:
        """The scale at which the image takes at most half of the context length, but no less than is legible."""
        tokens = self.adapter.image_tokens(image.width, image.height)
        return min(1.0, max(0.35, math.sqrt(self.generator.trace.budget.context_length / 2 / tokens)))


async def run_together(calls: Iterable[Coroutine[Any, Any, None]]) -> None:
    """If one raises, the others are cancelled. None is still running on return."""
    tasks = [asyncio.create_task(call) for call in calls]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _fault(completion: Completion, in_format: bool) -> str | None:
    if completion.stop_reason != "complete":
        return completion.stop_reason
    fault = "empty_reply" if not completion.text.strip() else None if in_format else "no_markup"
    if fault and completion.last_attempt:
        completion.last_attempt.fault = fault
    return fault


def _block_fault(completion: Completion) -> str | None:
    text = completion.text
    return _fault(completion, bool(re.search("<[A-Za-z]", text)) and not leaves_an_element_open(text))


def _join_blocks(mode: BlockMode, regions: list[Region], completions: dict[int, Completion]) -> Outcome:
    outcome = Outcome(reply="\n".join(completion.text for completion in completions.values()))
    faults: dict[str, list[Box]] = {}
    for number, region in enumerate(regions):
        completion = completions.get(number, Completion())
        block = mode.parse_block(completion.text, region)
        block.confidence = completion.confidence(slice(0, len(completion.text)))
        outcome.blocks.append(block)
        if region.has_text and (fault := _block_fault(completion)):
            faults.setdefault(fault, []).append(region.bbox)
            outcome.error = completion.error or outcome.error
    if faults:
        outcome.fault = min(faults, key=WORST_FAULTS_FIRST.index)
        outcome.faulty_boxes = [box for boxes in faults.values() for box in boxes]
    return outcome
