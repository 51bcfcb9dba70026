"""The real handler and SDK loop on the RunPod stand-in, with a plain file server in place of S3."""

import os
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from werkzeug.wrappers import Response

from devstack.loopback import LoopbackServer
from devstack.runpod.account import open_account
from devstack.runpod.containers import Processes
from devstack.runpod.settings import EndpointSettings
from devstack.samples.files import CHECKOUT
from pagefleet.config import parse_config
from pagefleet.config.worker import WorkerConfig
from pagefleet.schemas.options import Options
from pagefleet.schemas.worker import PageTask, StoredPage


@dataclass
class Fleet:
    config: object
    endpoint: object = None
    files_url: str = ""
    pages: dict = field(default_factory=dict)
    results: dict = field(default_factory=dict)
    turns: list = field(default_factory=list)

    def answer(self, request):
        number = int(request.path[1:])
        if "turn" in request.args:
            self.turns.append(number)
            return Response()
        if request.method == "PUT":
            self.results[number] = StoredPage.model_validate_json(request.get_data()).result
            return Response()
        return Response(self.pages[number]) if number in self.pages else Response("Request has expired", 403)

    def submit(self, page_file, alone=False, **options):
        """Returns the RunPod job's id."""
        number = len(self.pages) + 1
        self.pages[number] = page_file
        url = f"{self.files_url}/{number}?X-Amz-Signature=secret"
        settings = self.config.settings_for(Options(**options))
        task = PageTask(job_id="job", page=number, settings=settings, page_url=url, result_url=url)
        task.turn_url = f"{url}&turn=1" if alone else None
        return self.endpoint.jobs.submit(task.model_dump(), {})["id"]


@contextmanager
def one_worker(config, folder, env=None):
    """A worker starts with the first job."""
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


def path_with_vllm(folder, behaviour="serve"):
    """A PATH on which `vllm` is the scripted server. It notes its arguments and process id in the folder."""
    program = folder / "vllm"
    command = f'"{sys.executable}" -m devstack.simulation.vllm_command "{folder}" {behaviour} "$@"'
    program.write_text(f'#!/bin/sh\nPYTHONPATH="{CHECKOUT}" exec {command}\n')
    program.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
