"""The reasons that a served model's page can be flagged for. Each message says what to do."""

from pagefleet.ocr.engines.served.trace import Budget
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason

_NOT_UNREADABLE = "This is a cut-off reply, not an unreadable page."


def cut_off(stop_reason: str, budget: Budget, places: list[Box] | None = None) -> Reason:
    if stop_reason == "window":
        lowered = budget.context_length < budget.server_context_length
        setting = "context_tokens" if lowered else "the model's ctx, and restart its server with that context length"
        cause = (
            f"The page filled the context length of {budget.context_length} tokens. {_NOT_UNREADABLE} Raise {setting}."
        )
    elif stop_reason == "restarted":
        cause = (
            f"The reply reached max_tokens ({budget.max_tokens}), and the server began it again instead of continuing. "
            f"{_NOT_UNREADABLE} Raise max_tokens."
        )
    else:
        cause = (
            f"The reply reached max_tokens ({budget.max_tokens}) with {budget.continuations} continuations allowed. "
            f"{_NOT_UNREADABLE} Raise max_tokens or max_continuations."
        )
    return Reason(code="cut_off", message=cause, places=places)


def looped(places: list[Box] | None = None) -> Reason:
    message = (
        "The model got stuck repeating itself, and no retry read the page. The text before the loop is kept, but the "
        "rest may be missing. Redo the page with another model."
    )
    return Reason(code="loop", message=message, places=places)


def server_failed(error: str | None, places: list[Box] | None = None) -> Reason:
    message = f"The model server failed on every attempt ({error or 'it aborted the reply'}). See its log."
    return Reason(code="server_error", message=message, places=places)


def unusable(fault: str, places: list[Box] | None = None) -> Reason:
    if fault == "wrong_rotation":
        message = "The model said that the page was not upright at every rotation. Redo the page with another model."
        return Reason(code=fault, message=message)
    what = "was empty" if fault == "empty_reply" else "had missing or incomplete markup"
    message = (
        f"The page has ink, but the model's reply {what} on every attempt. Check that the server runs the right model."
    )
    return Reason(code=fault, message=message, places=places)


def malformed() -> Reason:
    message = "Part of the reply was not in the model's markup. Its text is kept; check it against the page."
    return Reason(code="malformed_reply", message=message)


def damaged_characters(count: int) -> Reason:
    message = (
        f"{count} characters came back unreadable; diagnostics.unreadable_trace shows where. If they are accents, the "
        "server's tokenizer is at fault: restart the server with transformers<5.18."
    )
    return Reason(code="damaged_characters", message=message)


def damaged_prompt() -> Reason:
    message = (
        "The server's tokenizer garbles the text that the model is sent, so this reading cannot be trusted. "
        "Restart the server with transformers<5.18, and redo the page."
    )
    return Reason(code="damaged_prompt", message=message)
