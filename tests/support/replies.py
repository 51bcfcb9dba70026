"""Some paragraphs, as each served model would write them."""

from tests.support.vllm import div


def front_matter(valid=True, correction=0):
    flags = f"is_rotation_valid: {valid}\nrotation_correction: {correction}\nis_table: False\nis_diagram: False"
    return f"---\nprimary_language: en\n{flags}\n---\n"


def _divs(*paragraphs):
    return div("".join(f"<p>{text}</p>" for text in paragraphs), "0 0 1000 1000")


REPLIES = {
    "surya": _divs,
    "chandra": _divs,
    "olmocr": lambda *paragraphs: front_matter() + "\n\n".join(paragraphs),
}
