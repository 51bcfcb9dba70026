"""Finding rubber stamps and seals: a few words that are tilted, or in an ink of their own, or inside a ring."""

import re
from collections.abc import Iterator

import cv2
import numpy as np

from pagefleet.ocr.regions.graphics import Graphics, Shape
from pagefleet.ocr.regions.region import Region, clusters, height, is_legible, is_mostly_in, is_near, width
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, enclose

# In line heights.
_MIN_RING, _MAX_SIDE = 3.5, 18
_LINE_GAP = 0.8

_MAX_LINES, _MAX_HEADLINE_WORDS = 8, 3
_MIN_TILT = 0.05  # The slope against the rest of the page.
_MIN_TINT = 30  # The difference between the channels, in grey levels.
_RING_TOLERANCE, _MIN_RING_DRAWN = 0.08, 0.85

_HEADLINE = re.compile(
    r"\b(RECEIVED|FILED|ENTERED|PAID|APPROVED|REJECTED|CANCELL?ED|VOID|COPY|DRAFT|CONFIDENTIAL|CERTIFIED|URGENT"
    r"|EINGEGANGEN|BEZAHLT|KOPIE|REÇU|PAYÉ|COPIE|RECIBIDO|PAGADO|COPIA|RICEVUTO|PAGATO)\b"
)
_DATE = re.compile(r"\d{1,2}\W.{0,12}\b(19|20)\d\d\b|\b\d{1,2}[./-]\d{1,2}[./-]\d\d\b|\b\d{4}-\d\d-\d\d\b")


def find_stamps(graphics: Graphics, lines: list[Line]) -> list[Region]:
    return []
