"""Reading and validating a configuration file."""

import json
import re
import tomllib
from pathlib import Path

from pagefleet.config.root import Config
from pagefleet.config.whitespace import with_plain_whitespace
from pagefleet.errors import UsageError


def parse_config(data: object, origin: str = "configuration") -> Config:
    return Config.parse(data, code="invalid_config", origin=origin)


def load_config(path: Path | None) -> Config:
    if path is None:
        return parse_config({})
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))  # It honours a BOM. Windows PowerShell saves UTF-16.
        data = tomllib.loads(with_plain_whitespace(text))
    except OSError as error:
        raise UsageError("invalid_config", f"Cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError("invalid_config", f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = '. It has curly quotes; type straight ones (")' if re.search("=\\s*[“”„‘’]", text) else ""
        raise UsageError("invalid_config", f"{path} is not valid TOML: {error}{hint}") from None
    return parse_config(data, str(path))
