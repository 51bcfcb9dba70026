"""A page's diagnostics in plain words."""

from collections.abc import Iterator
from typing import Any

from pagefleet.schemas.reasons import Disagreement
from pagefleet.schemas.results import PageResult, Settings

_KINDS = {
    "page": "The whole page",
    "smaller_page": "The whole page, from a smaller image",
    "layout": "The page's layout",
    "block": "One block",
    "disputed_block": "A disputed block, as a crop",
    "continuation": "A continuation",
}
_FINISH_REASONS = {
    "stop": "finished",
    "length": "was cut off",
    "window": "reached the context length",
    "rejected": "was refused as too long for the context length",
    "loop": "was stopped because it repeated itself",
    "repetition": "was stopped by the server because it repeated itself",
    "unavailable": "found the server unavailable",
    "deadline": "was still running when the page timed out",
    "abort": "was aborted by the server",
    "error": "failed",
}
_FAULTS = {
    "loop": "it was repeating itself",
    "empty_reply": "the reply was empty",
    "no_markup": "the reply was not in the model's format",
    "wrong_rotation": "it said that the page was not upright",
    "restarted": "it began again instead of continuing",
}


def how_it_was_read(page: PageResult, settings: Settings) -> list[str]:
    try:
        own = page.diagnostics.get("redo_settings")
        return [*_this_reading(page, Settings(**own) if own else settings), *_other_readings(page)]
    except (KeyError, TypeError, ValueError, AttributeError):  # Diagnostics come from an untrusted worker.
        return ["Its diagnostics are not in a form that this version knows. See document.json."]


def _other_readings(page: PageResult) -> Iterator[str]:
    for other in page.diagnostics.get("other_readings", []):
        codes = "".join(f", {reason['code']}" for reason in other["reasons"])
        outcome = f"{other['status']}{codes}, {len(other['text']):,} characters"
        yield f"Another reading, by {other['model']} ({outcome}), was set aside: {other['set_aside']}."
        attempts = other["diagnostics"].get("model_attempts", [])
        yield from (f"  {number}. {_attempt(attempt)}" for number, attempt in enumerate(attempts, 1))


def _this_reading(page: PageResult, settings: Settings) -> Iterator[str]:
    if page.status == "blank":
        yield "  The page is blank, so it was not sent to a model."
    diagnostics = page.diagnostics
    yield from _verification(page)
    if attempts := diagnostics.get("model_attempts"):
        yield "Attempts:"
        yield from (f"  {number}. {_attempt(attempt)}" for number, attempt in enumerate(attempts, 1))
        yield "Limits:"
        yield from _limits(settings, diagnostics)
    if diagnostics.get("accents_repaired"):
        yield f"{diagnostics['accents_repaired']} accents that the server damaged were repaired from token ids."
    for damage in diagnostics.get("unreadable_trace", [])[:5]:
        yield f"Unreadable {damage['character']} in: {damage['context']}"
    if advice := _advice(settings, diagnostics):
        yield f"What to try: {advice}"


def _verification(page: PageResult) -> Iterator[str]:
    if page.risk is not None and page.status != "blank":
        share = f"{page.risk:.0%}" if page.risk >= 0.01 else "under 1%"
        yield f"Risk: by estimate, {share} of the text is wrong or missing."
    if check := page.verification:
        yield f"Verification: the {check.mode} check could judge {check.coverage:.0%} of the text."
    elif page.text and page.diagnostics.get("model_attempts"):
        yield "Verification: none, so no second reader has checked the text."
    for reason in page.reasons:
        for disagreement in reason.disagreements or ():
            yield from _both_readings(reason.code, disagreement)
    for settled in page.diagnostics.get("settled", []):
        what = f"{settled['code']}, corrected when the model read block {settled['block']} again,"
        yield from _both_readings(what, Disagreement(**settled))


def _both_readings(what: str, disagreement: Disagreement) -> Iterator[str]:
    yield "  {} at pixels {},{} to {},{}:".format(what, *disagreement.place)
    yield f"    The model:         {disagreement.model_text or '(nothing)'}"
    yield f"    The second reader: {disagreement.second_text or '(nothing)'}"


def _attempt(attempt: dict[str, Any]) -> str:
    what = _KINDS.get(attempt["kind"], attempt["kind"])
    what += "".join(f" ({part} {attempt[part]})" for part in ("tile", "block") if part in attempt)
    what += f", at temperature {attempt['temperature']}," if attempt.get("temperature") else ""
    finish = _FINISH_REASONS.get(attempt["finish_reason"], attempt["finish_reason"])
    counts = f"{attempt['tokens']:,} of at most {attempt['max_tokens']:,} tokens"
    counts += f", on a prompt of {attempt['prompt_tokens']:,}" if attempt["prompt_tokens"] else ""
    fault = _FAULTS.get(attempt.get("fault", "")) if attempt["finish_reason"] not in ("loop", "repetition") else None
    detail = attempt.get("error") or fault
    return f"{what} {finish} after {counts}" + (f": {detail}" if detail else "") + "."


def _limits(settings: Settings, diagnostics: dict[str, Any]) -> Iterator[str]:
    origins = {
        "request": "set by the request",
        "model": f"set in [models.{settings.model}]",
        "general": "set by the general ctx",
        "engine": "the default",
    }

    def origin(setting: str) -> str:
        return origins.get(settings.origins.get(setting, ""), "of unknown origin")

    context_length, served = diagnostics["context_tokens"], diagnostics.get("served_context_tokens")
    if context_length != served:
        length_origin = f"set by the request's context_tokens; the server has {served:,}"
    elif served == settings.ctx:
        length_origin = f"ctx, {origin('ctx')}"
    else:
        length_origin = f"the server's own; ctx is {settings.ctx:,}, {origin('ctx')}"
    note = {diagnostics.get("limited_by"): " This is what cut the reply off."}
    yield f"  max_tokens is {diagnostics['cap']:,} ({origin('max_tokens')}).{note.get('cap', '')}"
    yield f"  max_continuations is {settings.max_continuations} ({origin('max_continuations')})."
    yield f"  The context length is {context_length:,} tokens ({length_origin}).{note.get('window', '')}"


def _advice(settings: Settings, diagnostics: dict[str, Any]) -> str | None:
    limit = diagnostics.get("limited_by")
    if limit is None:
        return None
    context_length, served = diagnostics["context_tokens"], diagnostics.get("served_context_tokens")
    if limit == "cap":
        return f"read it again with --max-tokens {context_length}, which leaves the context length as the only limit."
    if context_length != served:
        return f"read it again with --context-tokens 0, which gives it all {served:,} tokens."
    return f"raise ctx in [models.{settings.model}] above {context_length:,}, and restart the server to match."
