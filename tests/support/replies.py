"""Some paragraphs, as each served model would write them."""

from devstack.samples.replies import compact, div, grounded

SUCCESSORS = {"surya-2.5": {"engine": "surya", "weights": "datalab-to/surya-ocr-2.5"}}


def model_table(name):
    """The configuration of an engine's default model, or of one of `SUCCESSORS`."""
    return SUCCESSORS.get(name, {"engine": name})


def front_matter(valid=True, correction=0):
    flags = f"is_rotation_valid: {valid}\nrotation_correction: {correction}\nis_table: False\nis_diagram: False"
    return f"---\nprimary_language: en\n{flags}\n---\n"


def _divs(*paragraphs):
    return div("".join(f"<p>{text}</p>" for text in paragraphs), "0 0 1000 1000")


def doctag(name, content="", box=(0, 0, 500, 500)):
    return f"<{name}>{''.join(f'<loc_{edge}>' for edge in box)}{content}</{name}>"


def doctags(*elements):
    return "<doctag>" + "".join(f"{element}\n" for element in elements) + "</doctag>"


REPLIES = {
    "surya": _divs,
    "surya-2.5": lambda *paragraphs: compact("".join(f"<p>{text}</p>" for text in paragraphs)),
    "lighton": lambda *paragraphs: grounded("\n\n".join(paragraphs)),
    "chandra": _divs,
    "granite": lambda *paragraphs: doctags(doctag("text", " ".join(paragraphs))),
    "olmocr": lambda *paragraphs: front_matter() + "\n\n".join(paragraphs),
}
