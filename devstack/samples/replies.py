"""Model replies in each model's markup, which the fake vLLM and the tiny checkpoint both give."""


def div(html: str, box: str = "50 50 950 950", label: str = "Text") -> str:
    """One block of a surya reply."""
    return f'<div data-bbox="{box}" data-label="{label}">{html}</div>'


def compact(html: str, box: str = "0 0 1000 1000", label: str = "Text") -> str:
    """One block of a surya 2.5 reply."""
    return "".join(f"<|{token}|>" for token in (label, *box.split())) + html


def grounded(markdown: str, box: str = "0 0 1000 1000", label: str = "text") -> str:
    """One block of a LightOnOCR reply."""
    return f"![{label}]({','.join(box.split())}) {markdown}\n\n"


HEADING = "Sentenza della Corte: società e città"
PARAGRAPHS = (
    "Gemäß § 7 zahlt der Käufer £40 für größere Schäden. Łódź, čast, ćwierć, «déjà vu» à 21 °C.",
    "The appeal is upheld — the order made in Київ is set aside, and each party bears its own costs.",
)
PAGE_REPLY = (
    div(f"<h1>{HEADING}</h1>", "80 40 920 170", "Section-Header")
    + div(f"<p>{PARAGRAPHS[0]}</p>", "61 180 930 290")
    + div(f"<p>{PARAGRAPHS[1]}</p>", "42 295 1000 1000")
)
DOCTAGS_REPLY = "<doctag><text>Marked up.</text></doctag>"
