"""surya's own client, as a process: `PAGES FILE...`. Prints its CPU seconds and how many pages had text.

It gets its best case: all pages in one call, so that no batch waits for its slowest page.
"""

import json
import sys
import time
from itertools import cycle, islice

from surya.inference import SuryaInferenceManager
from surya.input.load import load_from_file
from surya.recognition import RecognitionPredictor
from surya.settings import settings

if __name__ == "__main__":
    predictor = RecognitionPredictor(SuryaInferenceManager(lazy=False))
    began = time.process_time()
    # Every page is loaded, as it would be, but pages of one file then share their pixels to fit in memory.
    loaded: dict[str, object] = {}
    images = [
        loaded.setdefault(path, load_from_file(path, [0], settings.IMAGE_DPI_HIGHRES)[0][0])
        for path in islice(cycle(sys.argv[2:]), int(sys.argv[1]))
    ]
    pages = predictor(images)
    print(json.dumps({"cpu": time.process_time() - began, "read": sum(bool(page.blocks) for page in pages)}))
