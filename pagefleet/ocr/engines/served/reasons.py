"""Why a served model's answer is not whole, in words that say what to do."""

from pagefleet.ocr.engines.served.trace import Budget
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason

_NOT_UNREADABLE = "This is a cut-off reply, not an unreadable page."


def cut_off(ending: str, budget: Budget, places: list[Box] | None = None) -> Reason:
    if ending == "window":
        lowered = budget.window < budget.served_window
        setting = "context_tokens" if lowered else "the model's ctx (the window that its server is started with)"
        cause = f"The page filled the window of {budget.window} tokens. {_NOT_UNREADABLE} Raise {setting}."
    elif ending == "restarted":
        cause = (
            f"The reply reached max_tokens ({budget.cap}), and the server began it again instead of continuing. "
            f"{_NOT_UNREADABLE} Raise max_tokens."
        )
    else:
        cause = (
            f"The reply reached max_tokens ({budget.cap}) with {budget.continuations} continuations allowed. "
            f"{_NOT_UNREADABLE} Raise max_tokens or max_continuations."
        )
    return Reason(code="cut_off", message=cause, places=places)


def looped(places: list[Box] | None = None) -> Reason:
    message = (
        "The model repeated itself, and no other try read the page. The text before the loop is kept, and what "
        "follows may be missing. Read the page with another model."
    )
    return Reason(code="loop", message=message, places=places)


def server_failed(error: str | None, places: list[Box] | None = None) -> Reason:
    message = f"The model server failed on every try ({error or 'it aborted the reply'}). See its log."
    return Reason(code="server_error", message=message, places=places)


def unusable(fault: str, places: list[Box] | None = None) -> Reason:
    if fault == "wrong_rotation":
        return Reason(code=fault, message="However the page was turned, the model said that it was not upright.")
    what = "empty" if fault == "empty_reply" else "not whole markup"
    message = (
        f"The page has ink, but the model's reply was {what} on every try. Check that the server runs the right model."
    )
    return Reason(code=fault, message=message, places=places)


def malformed() -> Reason:
    message = "Part of the reply was not in the model's markup. Its text is kept; check it against the page."
    return Reason(code="malformed_reply", message=message)


def damaged_characters(count: int) -> Reason:
    message = (
        f"{count} characters came back unreadable; unreadable_trace shows where. If they are accents, the server's "
        "tokenizer is at fault: give it transformers<5.18."
    )
    return Reason(code="damaged_characters", message=message)


def damaged_prompt() -> Reason:
    message = (
        "The server's tokenizer garbles the text that the model is sent, so this reading cannot be trusted. "
        "Give the server transformers<5.18, and read the page again."
    )
    return Reason(code="damaged_prompt", message=message)
