"""The real handler and SDK loop on the fake RunPod, with a plain file server in place of S3."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from werkzeug.wrappers import Request, Response

from devstack.loopback import LoopbackServer
from devstack.runpod.containers import Processes
from devstack.runpod.endpoint import Endpoint
from devstack.runpod.servers import open_account
from devstack.runpod.settings import EndpointSettings
from devstack.samples.files import CHECKOUT
from pagefleet.config import Config, parse_config
from pagefleet.config.worker import WorkerConfig
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import PageResult
from pagefleet.schemas.worker import PageTask, StoredPage


@dataclass
class Fleet:
    config: Config
    endpoint: Endpoint = field(init=False)
    files_url: str = ""
    pages: dict[int, bytes] = field(default_factory=dict)
    results: dict[int, PageResult] = field(default_factory=dict)
    isolated_pages: list[int] = field(default_factory=list)
    """The pages that the worker has begun to read in isolation."""

    def answer(self, request: Request) -> Response:
        number = int(request.path[1:])
        if "turn" in request.args:
            self.isolated_pages.append(number)
            return Response()
        if request.method == "PUT":
            self.results[number] = StoredPage.model_validate_json(request.get_data()).result
            return Response()
        return Response(self.pages[number]) if number in self.pages else Response("Request has expired", 403)

    def submit(self, page_file: bytes, isolated: bool = False, **options: Any) -> str:
        """Returns the RunPod job's id. With `isolated`, the page is read in isolation."""
        number = len(self.pages) + 1
        self.pages[number] = page_file
        url = f"{self.files_url}/{number}?X-Amz-Signature=secret"
        settings = self.config.settings_for(Options(**options))
        task = PageTask(job_id="job", page=number, settings=settings, page_url=url, result_url=url)
        task.isolation_url = f"{url}&turn=1" if isolated else None
        return str(self.endpoint.jobs.submit(task.model_dump(), {})["id"])


@contextmanager
def one_worker(config: dict[str, Any], folder: Path, env: dict[str, str] | None = None) -> Iterator[Fleet]:
    """An endpoint with at most one worker, which starts when the first job is submitted."""
    fleet, stopping = Fleet(parse_config(config)), threading.Event()
    settings = {
        "name": "one",
        "type": "QUEUE",
        "image": "checkout",
        "gpu": {"pools": ["ADA_24"]},
        "timeout": 86_400_000,
        "workers": {"min": 0, "max": 1},
        "scaling": {"type": "REQUEST_COUNT", "requestCount": 1},
        "env": {
            "PAGEFLEET_WORKER": WorkerConfig.of(fleet.config, fleet.config.default_model).model_dump_json(),
            **(env or {}),
        },
    }
    with open_account(Processes(folder)) as runpod, closing(LoopbackServer(fleet.answer)) as files:
        fleet.files_url = files.url
        fleet.endpoint = runpod.add_endpoint(EndpointSettings.model_validate(settings))
        thread = threading.Thread(target=runpod.run, args=(stopping,))
        thread.start()
        try:
            yield fleet
        finally:
            stopping.set()
            thread.join(30)


def path_with_vllm(folder: Path, behaviour: str = "serve") -> str:
    """A PATH on which `vllm` is the fake server. It records its arguments and process id in the folder."""
    program = folder / "vllm"
    command = f'"{sys.executable}" -m devstack.simulation.vllm_command "{folder}" {behaviour} "$@"'
    program.write_text(f'#!/bin/sh\nPYTHONPATH="{CHECKOUT}" exec {command}\n')
    program.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
