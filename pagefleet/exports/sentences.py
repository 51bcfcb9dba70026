"""A reason code in words, as reports and the review page show it."""

import re

from pagefleet.schemas.reasons import registry


def in_a_sentence(code: str) -> str:
    known = registry().get(code)
    if known is None:
        return code.replace("_", " ")
    first = re.split(r"(?<=\.) ", known.meaning)[0]
    return re.sub(r"^`\w+`( or `\w+`)?", "The engine", first).replace("`", "")
