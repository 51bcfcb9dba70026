"""Whitespace that editors and web pages produce, but that the TOML and JSON parsers reject."""

import re

_STRING_OR_COMMENT = "|".join(
    (
        r'"""(?:\\.|[^\\])*?"{3,5}',
        r"'{3}.*?'{3,5}",
        r'"(?:\\.|[^"\\\n])*"',
        r"'[^'\n]*'",
        r"#[^\n]*",  # A quote in a comment starts no string.
    )
)


def with_plain_whitespace(text: str) -> str:
    """Line endings become LF, and non-breaking spaces between tokens become spaces.

    Those inside a string are kept: in an inbox prefix, for example, one is part of an S3 key.
    """
    text = re.sub(r"\r*\n|\r", "\n", text)
    return re.sub(rf"({_STRING_OR_COMMENT})|\xa0", lambda match: match[1] or " ", text, flags=re.DOTALL)
