"""Writing JSON Lines."""

from pydantic import BaseModel

# JSON allows these raw, but `str.splitlines` and some other readers break a line at them.
_LINE_SEPARATORS = "\x85\u2028\u2029"


def json_line(record: BaseModel) -> str:
    line = record.model_dump_json()
    for separator in _LINE_SEPARATORS:
        line = line.replace(separator, f"\\u{ord(separator):04x}")
    return line + "\n"
