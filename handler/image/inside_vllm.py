"""Runs in vLLM's own Python, which has no pagefleet. Its arguments: a probe text, then those of `vllm serve`."""

import sys
from importlib import import_module


def check_flags(arguments: list[str]) -> None:
    # The parser asks which device it is for, and a build machine has none.
    platforms = import_module("vllm.platforms")
    platforms.current_platform = import_module("vllm.platforms.cpu").CpuPlatform()  # type: ignore[attr-defined]
    command_line = import_module("vllm.entrypoints.cli.serve")  # The parser's own module moves between versions.
    parser = command_line.make_arg_parser(command_line.FlexibleArgumentParser())
    command_line.validate_parsed_serve_args(parser.parse_args(arguments))


def check_tokenizer(weights: str, probe: str) -> None:
    transformers = import_module("transformers")
    count = len(transformers.AutoTokenizer.from_pretrained(weights).encode(probe, add_special_tokens=False))
    if count > len(probe):
        sys.exit(
            f"under transformers {transformers.__version__}, {probe!r} counts {count} tokens and not {len(probe)}, "
            "so accents would be damaged. Install transformers<5.18."
        )


if __name__ == "__main__":
    probe, weights, *flags = sys.argv[1:]
    check_flags([weights, *flags])
    if probe:
        check_tokenizer(weights, probe)
