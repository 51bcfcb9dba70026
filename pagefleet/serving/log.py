"""Finding in vLLM's output why it failed."""

import re

_LINE = re.compile(
    r"(?:\x1b\[[\d;]*m)*(?:\((?P<process>\w+) pid=\d+\)(?:\x1b\[[\d;]*m)* ?)?"
    r"(?:(?P<level>[A-Z]+) \d\d-\d\d [\d:]+ \[[^\]]*\] ?)?(?P<text>.*)"
)
_ERROR = re.compile(r"[\w.]*(Error|Exception|Timeout)\w*: |[\w ]+: error: |.* died unexpectedly")
_PYDANTIC_HEADING = re.compile(r"\S*ValidationError: \d+ validation errors? for ")
_PYDANTIC_NOISE = re.compile(r"^Value error, | \[type=\w+, input_value=.*")
_ENGINE_DEAD = "EngineDeadError"
_LONGEST = 400


class VllmLog:
    def __init__(self) -> None:
        self.engine_is_dead = False
        self._serving = False
        self._invalid_field: str | None = None
        """Not None between the heading of a pydantic error and its cause, which may follow a field's name."""
        self._first_error = self._last_error = self._last_line = ""

    def begin_serving(self) -> None:
        """Whatever the boot has survived says nothing about a later crash."""
        self._serving, self._first_error, self._last_error = True, "", ""

    def add(self, line: str) -> None:
        parts = _LINE.match(line.rstrip())
        assert parts
        if not (text := parts["text"]) or self.engine_is_dead:  # What follows is the noise of shutting down.
            return
        self._last_line = text.strip()[:_LONGEST]
        if parts["level"] in ("DEBUG", "INFO", "WARNING"):
            return
        if self._invalid_field is not None and text.startswith("  "):
            self._note(self._invalid_field + _PYDANTIC_NOISE.sub("", text.strip()))
            self._invalid_field = None
        elif self._invalid_field == "" and " " not in text:
            self._invalid_field = f"{text}: "
        elif _ERROR.match(text):
            self.engine_is_dead = _ENGINE_DEAD in text
            # The API process logs a traceback for each request that it refuses, and carries on.
            if self.engine_is_dead or not (self._serving and parts["process"] == "APIServer"):
                self._invalid_field = "" if _PYDANTIC_HEADING.match(text) else None
                if self._invalid_field is None:
                    self._note(text)

    def _note(self, error: str) -> None:
        self._last_error = error if len(error) <= _LONGEST else f"{error[:_LONGEST]}…"
        self._first_error = self._first_error or self._last_error

    def cause(self) -> str:
        """The first error is usually the cause, and later ones only say that the engine failed."""
        first, last = self._first_error, self._last_error
        if not first:
            return f"Its last line: {self._last_line or 'none'}"
        if _ENGINE_DEAD in first:
            return f"The engine logged no cause, as when it is killed for want of memory. Its last error: {last}"
        advice = "Lower the model's `ctx`. " if not self._serving and "max_model_len" in first else ""
        return f"{advice}Its first error: {first}" + ("" if last == first else f" Its last error: {last}")
