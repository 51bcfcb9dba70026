"""A page's risk as reports and the review page show it."""

_LEAST_SHOWN = 0.001


def rounded(risk: float) -> float:
    """Two significant digits and at most three decimals, which leaves 191 values. Only no risk at all becomes 0."""
    return max(_LEAST_SHOWN, round(float(f"{risk:.2g}"), 3)) if risk else 0.0


def as_percent(risk: float) -> str:
    return f"{100 * rounded(risk):.3g}%"
