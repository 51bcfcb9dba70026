"""The command line in this process, with a scripted model, so that a test can run hundreds of commands."""

import asyncio
import hashlib
import itertools
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field

from typer.testing import CliRunner

from devstack.harness.commands import result_in
from devstack.samples.files import pdf, text_page
from pagefleet import Reason
from pagefleet.cli.app import app
from pagefleet.errors import ServerError
from pagefleet.run import local
from pagefleet.schemas.reasons import Disagreement
from pagefleet.schemas.results import Verification
from tests.support.results import block, page_of

CONFIG = "".join(
    f'[models.{name}]\nengine = "chandra"\nserver = "http://127.0.0.1:1/{name}"\n{more}\n'
    for name, more in {"a": "", "b": "", "chain": 'fallback = "b"'}.items()
)
CONFIG = f'default_model = "a"\n{CONFIG}'


class KilledError(Exception):
    """Nothing handles it, so the run leaves what a killed one would."""


def scan(pages, width=60):
    return pdf(*(text_page("Print", size=(width + number, 40)) for number in range(pages)))


@dataclass
class Model:
    """`fate` says how each reading goes: ok, cut, dead, disputed, stuck or killed."""

    fate: object = lambda number, settings: "ok"
    asked: list = field(default_factory=list)
    returned: list = field(default_factory=list)
    identity: dict = field(default_factory=dict)
    clock: object = field(default_factory=itertools.count)

    async def read(self, page_file, number, settings):
        fate = self.fate(number, settings)
        if fate == "killed":
            raise KilledError
        if fate == "stuck":
            await asyncio.Event().wait()
        self.asked.append((settings.model, number))
        if fate == "dead":
            raise ServerError("server_dead", "The server has died.")
        text = f"Page {number} of {hashlib.sha256(page_file).hexdigest()[:8]} says that the rent is 120 pounds a year."
        more = {"number": number, "model": settings.model, "diagnostics": {"seconds": next(self.clock)}}
        verified = None if settings.verify == "off" else Verification(mode="full", coverage=1)
        if fate == "cut":
            page = page_of(block(text[:25]), status="truncated", code="cut_off", **more)
        elif fate == "disputed" and verified:
            difference = Disagreement(place=(0, 0, 9, 9), model_text="120", second_text="720")
            reasons = [Reason(code="number_differs", message="Which?", disagreements=[difference])]
            page = page_of(block(text), status="suspect", reasons=reasons, verification=verified, **more)
        else:
            page = page_of(block(text), verification=verified, **more)
        self.returned.append((settings, page.model_copy(deep=True)))
        return page


class Commands:
    def __init__(self, folder, monkeypatch):
        @asynccontextmanager
        async def open_reader(*_):
            yield self.model

        self.model, self.folder, self.result_folder = Model(), folder, folder / "results/a.pdf"
        monkeypatch.setattr(local, "open_reader", open_reader)
        monkeypatch.setattr(local, "ProcessPool", nullcontext)
        monkeypatch.chdir(folder)
        (folder / "c.toml").write_text(CONFIG)

    def __call__(self, line):
        """The exit status, or None if it was killed, and the readings that the model was asked for."""
        before = len(self.model.asked)
        config = " --config c.toml" * line.startswith(("ocr", "redo"))
        try:
            done = CliRunner().invoke(app, line + config, catch_exceptions=False)
            self.said, status = done.output, done.exit_code
        except* KilledError:
            status = None
        return status, sorted(self.model.asked[before:])

    @property
    def result(self):
        return result_in(self.result_folder)

    def files(self):
        return sorted(path.name for path in self.result_folder.iterdir() if path.is_file())
