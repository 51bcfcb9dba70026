"""`pagefleet doctor`: send a page with known text through a deployment, and check each step on its way."""

import time
import unicodedata
from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher
from pathlib import Path

from pagefleet.client.operator import Operator
from pagefleet.errors import PagefleetError
from pagefleet.schemas.jobs import UNFINISHED, JobView, ModelView
from pagefleet.schemas.results import PageResult

KNOWN_PAGE = Path(__file__).with_name("known_page.png")
KNOWN_TEXT = "La città è già pronta, perché la società può ripartire. La décision arrive mañana: Grüße aus Köln."
_QUEUE_SECONDS = 180
# S3 takes about five minutes to begin sending a new bucket's events. Until then, the sweep may find the upload.
_EVENT_SECONDS = 420
_NO_EVENT_YET = "Waiting for S3 to report the upload. A new bucket's events take about five minutes to begin."
_PUBLISH_TRIES = 10
_MIN_SIMILARITY = 0.9


class CheckFailedError(Exception):
    """Its message says what is wrong, and what to do."""


class Doctor:
    def __init__(self, client: Operator, model: str | None, timeout: int, say: Callable[[str], None]) -> None:
        self._client, self._name, self._timeout, self._say = client, model, timeout, say
        self._model: ModelView
        self._job: JobView
        self._page: PageResult

    def examine(self) -> bool:
        """Each step up to the download needs the one before it. The checks of the result are independent."""
        steps = {"key": self._key, "upload": self._upload, "queue": self._queue, "boot": self._boot}
        steps["download"] = self._download
        result_checks = {"context": self._context_length, "accents": self._accents, "result": self._result}
        failed: list[str] = []
        for name, check in (steps | result_checks).items():
            if failed and failed[0] in steps:
                self._say(f"--    {name:<9}Not tried.")
                continue
            try:
                self._say(f"ok    {name:<9}{check()}")
            except (CheckFailedError, PagefleetError) as error:
                failed.append(name)
                self._say(f"FAIL  {name:<9}{error}")
        return not failed

    def _key(self) -> str:
        self._model = self._client.model(self._name)
        return f"The API accepts the key. Testing {self._model.id}."

    def _upload(self) -> str:
        self._job = self._client.submit(KNOWN_PAGE, name="pagefleet-doctor.png", reuse=False, model=self._model.id)
        return f"S3 accepted the test page, for job {self._job.id}."

    def _queue(self) -> str:
        seconds = min(_EVENT_SECONDS, self._timeout)
        if not self._wait_while(("awaiting_upload",), seconds, _NO_EVENT_YET):
            raise CheckFailedError(
                f"The upload was not noticed within {seconds} s. If the stack is under ten minutes old, try again. "
                "Otherwise check that the work bucket sends events to EventBridge, and see the split and sweep logs."
            )
        seconds = min(_QUEUE_SECONDS, self._timeout)
        if self._wait_while(("queued",), seconds):
            return "The file was opened, and its page was queued."
        raise CheckFailedError(
            f"The job is still {self._job.status} after {seconds} s. "
            "See the split function's log, and whether its queue has a backlog or dead letters."
        )

    def _boot(self) -> str:
        started = time.monotonic()
        if self._wait_while(UNFINISHED, self._timeout):
            return f"The job finished {time.monotonic() - started:.0f} s later."
        why = (
            self._job.waiting.message if self._job.waiting else "The page was read, so see the assemble function's log."
        )
        raise CheckFailedError(f"No result yet. {why} `pagefleet status` shows the fleet.")

    def _download(self) -> str:
        document = self._client.result(self._job)
        if not document.pages:
            raise CheckFailedError(f"The document has no page: {document.error and document.error.message}")
        self._page = document.pages[0]
        if "worker_id" not in self._page.diagnostics:
            raise CheckFailedError(f"No worker read the page. {self._reasons()}")
        return (
            f"It was read by {self._page.diagnostics['worker_id']}, from {self._page.diagnostics.get('worker_image')}."
        )

    def _context_length(self) -> str:
        served, configured = self._page.diagnostics.get("served_context_tokens"), self._job.settings.ctx
        if configured is None:
            return f"{self._model.engine} has no context length."
        if served is None:
            raise CheckFailedError("The worker reported no context length, because it never reached its model server.")
        for _ in range(_PUBLISH_TRIES):  # A worker's report is stored just after its page's result.
            published = self._client.model(self._model.id).max_model_len
            if published == served:
                differs = "" if served == configured else f" The server's value overrides ctx = {configured}."
                return f"{served} tokens are served and published.{differs}"
            time.sleep(1)
        raise CheckFailedError(
            f"{served} tokens are served, but {published} are published. The worker is from before the last deploy, "
            "or its image is of another version: try again when RunPod has replaced it."
        )

    def _accents(self) -> str:
        if not self._page.text:
            raise CheckFailedError("There is no text to check.")
        if lost := _accented(KNOWN_TEXT) - _accented(self._page.text):
            damaged = "unreadable_trace" in self._page.diagnostics
            advice = "Install transformers<5.18 on the server." if damaged else "Check the model's weights."
            raise CheckFailedError(f"{' '.join(lost)} were not recognised. {advice}")
        if self._page.diagnostics.get("accents_repaired"):
            return "Every accent was read, but some had to be repaired. Install transformers<5.18 on the server."
        return "Every accent was read."

    def _result(self) -> str:
        if self._page.status != "ok":
            raise CheckFailedError(f"The page is {self._page.status}. {self._reasons()}")
        text = " ".join(self._page.text.split())
        if SequenceMatcher(None, KNOWN_TEXT, text, autojunk=False).ratio() < _MIN_SIMILARITY:
            raise CheckFailedError(f"The page was read as {text[:200]!r}. Check that the server runs the right model.")
        return "The text matches the test page."

    def _wait_while(self, statuses: tuple[str, ...], seconds: int, waits_for: str | None = None) -> bool:
        """Returns False after `seconds`, or at once if the model is paused, since it will not read the page soon."""
        started, told = time.monotonic(), set[str]()
        while (job := self._client.job(self._job.id)).status in statuses:
            self._job, waited = job, time.monotonic() - started
            if waited > seconds or (job.waiting and job.waiting.code == "paused"):
                return False
            why = waits_for or (job.waiting and job.waiting.message)
            if why and waited > 10 and why not in told:
                told.add(why)
                self._say(f"...   {'':<9}{why}")
            time.sleep(min(0.5 + waited / 20, 5))
        self._job = job
        return True

    def _reasons(self) -> str:
        return " ".join(f"{reason.code}: {reason.message}" for reason in self._page.reasons)


def _accented(text: str) -> Counter[str]:
    return Counter(character for character in unicodedata.normalize("NFC", text) if not character.isascii())
