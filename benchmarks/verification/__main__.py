"""How well verification finds a served model's mistakes, and what it costs. See docs/verification.md."""

import argparse
from pathlib import Path
from statistics import mean

from benchmarks.verification import abstention, planted, real_mistakes, risk
from benchmarks.verification.corpus import Scan, load_scans
from benchmarks.verification.mistakes import MISTAKES
from devstack.samples.files import CORPUS

_PARTS = ("abstention", "real", "risk", "quick", "full")
_PASSAGES = ("omitted line", "omitted last lines", "invented sentence")
_WORDS = ("changed digit", "replaced word")


def _planted(scans: list[Scan], mode: str, count: int, *, with_boxes: bool = True) -> str:
    """Prints the details, and returns the headline."""
    kinds = list(MISTAKES) if mode == "full" else [*_PASSAGES, *_WORDS]
    tally = planted.measure(scans, mode, kinds, count, with_boxes=with_boxes)
    name = mode if with_boxes else f"{mode}, without boxes"
    print(f"\n{name}: flagged at the right place, on {len(scans)} scans (mean coverage {mean(tally.coverages):.3f})")
    for kind in tally.tried:
        print(f"  {kind:22} {tally.rate(kind)}")
    for page, findings in tally.false_alarms.items():
        print(f"  false alarm on {page}:", *(f"{one.code} {one.model_text!r} / {one.page_text!r}" for one in findings))
    return (
        f"{name}: omitted or invented text {tally.rate(*_PASSAGES)}, digits and words {tally.rate(*_WORDS)}, "
        f"true replies {tally.rate('true reply')}, {mean(tally.cpu_seconds):.2f} CPU s a page"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=_PARTS, help=f"any of {', '.join(_PARTS)}")
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    parser.add_argument("--tuning", action="store_true", help="use the half that the thresholds were chosen on")
    parser.add_argument("--count", type=int, default=3, help="mistakes of each kind for each page")
    parser.add_argument("--results", type=Path, help="a served model's results for the corpus, read with --verify off")
    parser.add_argument("--replies", type=Path, help="the sample_data folder of olmOCR-bench")
    arguments = parser.parse_args()
    if not (arguments.corpus / "score.py").exists() or not set(arguments.parts) <= set(_PARTS):
        parser.error(f"name a corpus with --corpus, and any of {', '.join(_PARTS)}")
    everything = load_scans(arguments.corpus)
    scans = [scan for scan in everything if scan.is_held_out != arguments.tuning]
    headlines = []
    if "abstention" in arguments.parts:
        abstention.report(arguments.replies)
    if "real" in arguments.parts and arguments.results:
        headlines.append(real_mistakes.report(everything, arguments.results, arguments.corpus))
    if "risk" in arguments.parts:
        headlines.append(risk.report(scans, arguments.corpus))
    if "quick" in arguments.parts:
        headlines.append(_planted(scans, "quick", arguments.count))
    if "full" in arguments.parts:
        headlines.append(_planted(scans, "full", arguments.count, with_boxes=False))
        headlines.append(_planted(scans, "full", arguments.count))
    print("", *headlines, sep="\n")


if __name__ == "__main__":
    main()
