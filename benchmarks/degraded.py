"""Degrades a page by increasing amounts. Each is scaled to the page's letter height, so that pages are comparable."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from pagefleet.ocr.image.ink import Ink, analyse_ink

Degrade = Callable[[Image.Image, Ink, float, np.random.Generator], Image.Image]


def _blurred(page: Image.Image, ink: Ink, radius: float, _: np.random.Generator) -> Image.Image:
    return page.filter(ImageFilter.GaussianBlur(radius * ink.letter_height))


def _noisy(page: Image.Image, ink: Ink, deviation: float, random: np.random.Generator) -> Image.Image:
    grain = max(1, round(ink.letter_height / 10))
    noise = random.normal(0, deviation, (page.height // grain + 1, page.width // grain + 1))
    noise = noise.repeat(grain, axis=0).repeat(grain, axis=1)[: page.height, : page.width]
    return Image.fromarray((np.asarray(page) + noise).clip(0, 255).astype(np.uint8))


def _coarse(page: Image.Image, ink: Ink, letter_pixels: float, _: np.random.Generator) -> Image.Image:
    scale = letter_pixels / ink.letter_height
    return page.resize((round(page.width * scale), round(page.height * scale)), Image.Resampling.BOX)


def _patch(page: Image.Image, ink: Ink, share: float, random: np.random.Generator) -> Image.Image:
    """An oval or a box with soft edges, covering that fraction of the printed area."""
    corners = np.percentile(ink.components[:, :2], [2, 98], axis=0) / ink.scale
    extent, stretch = corners[1] - corners[0], random.uniform(1, 1.6)
    size = extent * np.sqrt(share) * (stretch, 1 / stretch)
    start = corners[0] + random.random(2) * (extent - size)
    mask = Image.new("L", page.size)
    draw = ImageDraw.Draw(mask)
    (draw.ellipse if random.random() < 0.5 else draw.rectangle)([*start, *(start + size)], 255)
    return mask.filter(ImageFilter.BoxBlur(ink.letter_height / 2))


def _smeared(page: Image.Image, ink: Ink, share: float, random: np.random.Generator) -> Image.Image:
    return Image.composite(
        _blurred(page, ink, random.uniform(0.4, 1.2), random), page, _patch(page, ink, share, random)
    )


def _blotted(page: Image.Image, ink: Ink, share: float, random: np.random.Generator) -> Image.Image:
    blot = Image.new("L", page.size, int(random.integers(20, 170)))
    return Image.composite(blot, page, _patch(page, ink, share, random))


STEPS: dict[str, tuple[Degrade, tuple[float, ...]]] = {
    "blur": (_blurred, (0.1, 0.17, 0.22, 0.28)),
    "noise": (_noisy, (30, 60, 100, 150)),
    "low resolution": (_coarse, (8, 5.5, 4.2, 3.2)),
    "smear": (_smeared, (0.06, 0.18, 0.35)),
    "blot": (_blotted, (0.06, 0.18, 0.35)),
}


def versions(page: Image.Image, seed: int) -> Iterator[tuple[str, float, Image.Image]]:
    """The kind of damage, its step, and the page. The first is undamaged."""
    page, random = page.convert("L"), np.random.default_rng(seed)
    ink = analyse_ink(page).ink
    yield "none", 0, page
    for kind, (degrade, steps) in STEPS.items():
        for step in steps:
            yield kind, step, degrade(page, ink, step, random)
