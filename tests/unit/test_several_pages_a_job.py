"""The worker's handler, on a RunPod job of several pages."""

import asyncio

import httpx

from handler.job import Worker
from pagefleet.config import parse_config
from pagefleet.config.worker import WorkerConfig
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import PageResult
from pagefleet.schemas.worker import PageTask, PageTasks

CONFIG = parse_config({"models": {"ocr": {"engine": "surya", "fleet": {"pages_per_job": 3}}}})


def handle(missing=()):
    """Page 1 is read only once page 3's result has been put. Returns the job's output, and the order of the results."""
    written, third_is_written = [], asyncio.Event()

    class Reader:
        async def read(self, _file, number, _settings):
            if number == 1:
                await asyncio.wait_for(third_is_written.wait(), 60)
            return PageResult(page=number, status="ok", text="Text", model="ocr")

    def serve(request):
        number = int(request.url.path[1:])
        if request.method == "PUT":
            written.append(number)
            if number == 3:
                third_is_written.set()
        return httpx.Response(403 if number in missing else 200)

    settings, urls = CONFIG.settings_for(Options()), [f"http://s3.test/{number}" for number in (1, 2, 3)]
    tasks = [PageTask(job_id="a", page=int(url[-1]), settings=settings, page_url=url, result_url=url) for url in urls]
    http = httpx.AsyncClient(transport=httpx.MockTransport(serve))
    worker = Worker(WorkerConfig.of(CONFIG, "ocr"), {}, print, Reader(), http, None)
    return asyncio.run(worker.handle({"id": "1", "input": PageTasks(pages=tasks).model_dump()})), written


def test_each_result_is_put_without_waiting_for_a_slower_page():
    assert handle() == ({"pages": [{"page": number, "status": "ok"} for number in (1, 2, 3)]}, [2, 3, 1])


def test_a_page_that_cannot_be_fetched_fails_the_job_only_after_the_others_are_put():
    output, written = handle(missing=[2])
    assert (output["error"].partition(":")[0], written) == ("fleet_trouble", [3, 1])
