"""`pagefleet doctor`: send a known page through a deployment, and say of each link whether it works."""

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
# S3 takes about five minutes to begin sending a new bucket's events. The sweep, too, looks for uploads meanwhile.
_EVENT_SECONDS = 420
_NO_EVENT_YET = "Waiting for S3 to report the upload. A new bucket's events take about five minutes to begin."
_PUBLISH_TRIES = 10
_LEAST_LIKENESS = 0.9


class BrokenLinkError(Exception):
    """What is wrong, and what to do."""


class Doctor:
    def __init__(self, client: Operator, model: str | None, timeout: int, say: Callable[[str], None]) -> None:
        self._client, self._name, self._timeout, self._say = client, model, timeout, say
        self._model: ModelView
        self._job: JobView
        self._page: PageResult

    def examine(self) -> bool:
        """Each link up to the download needs the one before it. The rest are judged each by itself."""
        chain = {"key": self._key, "upload": self._upload, "queue": self._queue, "boot": self._boot}
        chain["download"] = self._download
        findings = {"window": self._window, "accents": self._accents, "result": self._result}
        broken: list[str] = []
        for link, check in (chain | findings).items():
            if broken and broken[0] in chain:
                self._say(f"--    {link:<9}Not tried.")
                continue
            try:
                self._say(f"ok    {link:<9}{check()}")
            except (BrokenLinkError, PagefleetError) as error:
                broken.append(link)
                self._say(f"FAIL  {link:<9}{error}")
        return not broken

    def _key(self) -> str:
        self._model = self._client.model(self._name)
        return f"The API takes the key. Trying {self._model.id}."

    def _upload(self) -> str:
        self._job = self._client.submit(KNOWN_PAGE, name="pagefleet-doctor.png", reuse=False, model=self._model.id)
        return f"S3 took the page, for job {self._job.id}."

    def _queue(self) -> str:
        seconds = min(_EVENT_SECONDS, self._timeout)
        if not self._wait_while(("awaiting_upload",), seconds, _NO_EVENT_YET):
            raise BrokenLinkError(
                f"The upload was not noticed within {seconds} s. If the stack is under ten minutes old, try again. "
                "Otherwise see that the work bucket sends events to EventBridge, and read split's and sweep's logs."
            )
        seconds = min(_QUEUE_SECONDS, self._timeout)
        if self._wait_while(("queued",), seconds):
            return "The page was split out and queued."
        raise BrokenLinkError(
            f"The job is still {self._job.status} after {seconds} s. "
            "See the split function's log, and whether its queue has a backlog or dead letters."
        )

    def _boot(self) -> str:
        started = time.monotonic()
        if self._wait_while(UNFINISHED, self._timeout):
            return f"The job was done {time.monotonic() - started:.0f} s later."
        why = (
            self._job.waiting.message if self._job.waiting else "The page was read, so see the assemble function's log."
        )
        raise BrokenLinkError(f"No result yet. {why} `pagefleet status` shows the fleet.")

    def _download(self) -> str:
        document = self._client.result(self._job)
        if not document.pages:
            raise BrokenLinkError(f"The document has no page: {document.error and document.error.message}")
        self._page = document.pages[0]
        if "worker_id" not in self._page.diagnostics:
            raise BrokenLinkError(f"No worker read the page. {self._reasons()}")
        return (
            f"It was read by {self._page.diagnostics['worker_id']}, from {self._page.diagnostics.get('worker_image')}."
        )

    def _window(self) -> str:
        served, configured = self._page.diagnostics.get("served_context_tokens"), self._job.settings.ctx
        if configured is None:
            return f"{self._model.engine} has no window."
        if served is None:
            raise BrokenLinkError("The worker reported no window, since it did not get as far as its server.")
        for _ in range(_PUBLISH_TRIES):  # A worker's report is noted just after its page.
            published = self._client.model(self._model.id).max_model_len
            if published == served:
                differs = "" if served == configured else f" The server's own wins over ctx = {configured}."
                return f"{served} tokens are served and published.{differs}"
            time.sleep(1)
        raise BrokenLinkError(
            f"{served} tokens are served, but {published} are published. The worker is from before the last deploy, "
            "or its image is of another version: try again when RunPod has replaced it."
        )

    def _accents(self) -> str:
        if not self._page.text:
            raise BrokenLinkError("There is no text to check.")
        if lost := _accented(KNOWN_TEXT) - _accented(self._page.text):
            damaged = "unreadable_trace" in self._page.diagnostics
            advice = "Give the server transformers<5.18." if damaged else "Check the model's weights."
            raise BrokenLinkError(f"{' '.join(lost)} did not come back. {advice}")
        if self._page.diagnostics.get("accents_repaired"):
            return "All came back, but only by repair. Give the server transformers<5.18."
        return "All came back."

    def _result(self) -> str:
        if self._page.status != "ok":
            raise BrokenLinkError(f"The page is {self._page.status}. {self._reasons()}")
        text = " ".join(self._page.text.split())
        if SequenceMatcher(None, KNOWN_TEXT, text, autojunk=False).ratio() < _LEAST_LIKENESS:
            raise BrokenLinkError(f"The page was read as {text[:200]!r}. Check that the server runs the right model.")
        return "The text is the page's."

    def _wait_while(self, statuses: tuple[str, ...], seconds: int, waits_for: str | None = None) -> bool:
        """A paused model will not read the page soon, so that ends the wait."""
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
