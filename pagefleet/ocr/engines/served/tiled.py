"""Reading a large page in tiles. Each is read as a page of its own, with every retry that a page gets."""

import asyncio
from dataclasses import dataclass, field, replace

from pagefleet.ocr.engines.served.images import EncodedImage, PageRenderer, TileRenderer
from pagefleet.ocr.engines.served.page import WORST_FAULTS_FIRST, Outcome, PageRun, run_together
from pagefleet.ocr.image.tiles import Tile, split_text_warning
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import MARGIN_LABELS, Block

_CONCURRENT_TILES = 4
_MARGIN_DEPTH = 4  # In letter heights, from the top or the bottom of the page's ink.


@dataclass
class TiledRun(PageRun):
    """Its one outcome joins the tiles' best, in page coordinates."""

    renderer: PageRenderer
    tiles: list[tuple[Tile, EncodedImage]] = field(default_factory=list)

    async def read_tiles(self) -> None:
        runs = [self._run_for(number, tile) for number, (tile, _) in enumerate(self.tiles, 1)]
        slots = asyncio.Semaphore(_CONCURRENT_TILES)

        async def read_in_turn(run: PageRun, image: EncodedImage) -> None:
            async with slots:
                await run.read(image)

        try:
            await run_together(read_in_turn(run, image) for run, (_, image) in zip(runs, self.tiles, strict=True))
        finally:
            self.outcomes.append(self._join([run.best for run in runs]))

    def _run_for(self, number: int, tile: Tile) -> PageRun:
        renderer = TileRenderer(self.renderer, self.rendered, tile)
        return PageRun(self.adapter, replace(self.generator, tile=number), renderer.as_page(), renderer)

    def _join(self, outcomes: list[Outcome]) -> Outcome:
        tiles = [tile for tile, _ in self.tiles]
        joined = Outcome(reply="\n".join(outcome.reply for outcome in outcomes))
        joined.diagnostics = {"tiles": [list(tile.box) for tile in tiles]}
        faults: dict[str, list[Box]] = {}
        for tile, outcome in zip(tiles, outcomes, strict=True):
            joined.blocks += [self._on_sheet(block, tile) for block in outcome.blocks]
            for warning in outcome.warnings:
                _add_warning(joined.warnings, warning, tile)
            if outcome.fault and (tile.has_text or outcome.fault not in ("empty_reply", "no_markup")):
                boxes = [_moved(box, tile) for box in outcome.faulty_boxes or ()]
                faults.setdefault(outcome.fault, []).extend(boxes or [tile.box])
                joined.error = outcome.error or joined.error
        if faults:
            joined.fault = min(faults, key=WORST_FAULTS_FIRST.index)
            joined.faulty_boxes = [box for boxes in faults.values() for box in boxes]
        joined.warnings += split_text_warning(tiles, self.rendered)
        return joined

    def _on_sheet(self, block: Block, tile: Tile) -> Block:
        """A model may take a tile's first or last line for a header or a footer, which some exports leave out."""
        bbox, ink = block.bbox and _moved(block.bbox, tile), self.rendered.ink
        _, top, _, bottom = ink.extent
        in_margin = bbox and min(bbox[1] - top, bottom - bbox[3]) < _MARGIN_DEPTH * ink.letter_height
        label = "Text" if block.label in MARGIN_LABELS and not in_margin else block.label
        return block.model_copy(update={"bbox": bbox, "label": label})


def _add_warning(warnings: list[Reason], warning: Reason, tile: Tile) -> None:
    """A page has one reason for each code."""
    places = [_moved(place, tile) for place in warning.places or ()] or [tile.box]
    for index, earlier in enumerate(warnings):
        if earlier.code == warning.code:
            warnings[index] = earlier.model_copy(update={"places": [*(earlier.places or ()), *places]})
            return
    warnings.append(warning.model_copy(update={"places": places}))


def _moved(box: Box, tile: Tile) -> Box:
    (x0, y0, x1, y1), (left, top, _, _) = box, tile.box
    return x0 + left, y0 + top, x1 + left, y1 + top
