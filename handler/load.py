"""How busy the model server is, for `pagefleet status`. It is sent with the pages' results."""

import asyncio
import re
from contextlib import suppress

import httpx

_GAUGES = {
    "vllm:kv_cache_usage_perc": "cache_use",
    "vllm:num_requests_running": "running",
    "vllm:num_requests_waiting": "waiting",
    "llamacpp:requests_processing": "running",
    "llamacpp:requests_deferred": "waiting",
}
_SAMPLE = re.compile(rf"^({'|'.join(_GAUGES)})(?:{{.*}})? (\d+(?:\.\d+)?(?:e-?\d+)?)$", re.MULTILINE)
_EVERY_SECONDS = 5


class ServerLoad:
    def __init__(self, url: str, http: httpx.AsyncClient) -> None:
        self.latest: dict[str, float] = {}
        self._url, self._http = f"{url.removesuffix('/v1')}/metrics", http

    async def watch(self) -> None:
        """Runs in the background, so that a slow answer delays no page. A server that has no metrics is asked once."""
        while True:
            with suppress(httpx.HTTPError, TimeoutError):
                async with asyncio.timeout(_EVERY_SECONDS):
                    response = await self._http.get(self._url)
                if response.status_code in (404, 501):
                    return
                self.latest = {_GAUGES[name]: round(float(value), 4) for name, value in _SAMPLE.findall(response.text)}
            await asyncio.sleep(_EVERY_SECONDS)
