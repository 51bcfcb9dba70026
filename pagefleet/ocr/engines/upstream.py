"""Importing prompts, parsers and helpers from a model's own Python package, whose internals may change."""

import importlib
import importlib.util
from functools import cache
from pathlib import Path
from typing import Any

from pagefleet.config.engines import ENGINES
from pagefleet.errors import UsageError


def import_from(module: str, name: str) -> Any:
    """Raises UsageError if the installed version lacks it."""
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise missing_part(module.partition(".")[0], f"{module}.{name} ({error})") from None


@cache
def import_from_file(package: str, path: str, name: str) -> Any:
    """Import one file without its package, which would load torch or an API client into every pool process."""
    found = importlib.util.find_spec(package)
    spec = found and found.origin and importlib.util.spec_from_file_location(name, Path(found.origin).parent / path)
    try:
        assert spec
        assert spec.loader
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return getattr(module, name)
    except (AssertionError, OSError, ImportError, AttributeError):
        raise missing_part(package, f"{name} in {path}") from None


def missing_part(engine: str, part: str) -> UsageError:
    message = f"The installed {engine} lacks {part}. In a clone of pagefleet, run: {ENGINES[engine].install_command}"
    return UsageError("engine_not_installed", message)
