"""A RunPod account: its key, its endpoints, and the URLs of its two APIs."""

import secrets
import threading
from typing import Any

from devstack.runpod.containers import Containers
from devstack.runpod.endpoint import Endpoint
from devstack.runpod.limits import RateLimit
from devstack.runpod.platform import Platform
from devstack.runpod.settings import EndpointSettings

# Far longer than RunPod's own, so that a developer does not wait for a boot at every request.
_IDLE_SECONDS = 600


class Account:
    def __init__(self, containers: Containers) -> None:
        self.key = f"rpa_{secrets.token_hex(16)}"
        self.platform = Platform(containers, _IDLE_SECONDS)
        self.endpoints: dict[str, Endpoint] = {}
        self.delegations: dict[str, dict[str, Any]] = {}
        self.worker_quota: int | None = None
        self.management_limit = RateLimit((60, 60), (3000, 3600), (50_000, 86_400))
        self.jobs_url = self.management_url = ""

    def add_endpoint(self, settings: EndpointSettings) -> Endpoint:
        endpoint = Endpoint(self.jobs_url, settings, self.platform)
        self.endpoints[endpoint.id] = endpoint
        return endpoint

    def endpoint_of(self, model: str) -> Endpoint:
        (found,) = (one for one in self.endpoints.values() if f"-{model}-max" in one.settings.name)
        return found

    def tick(self) -> None:
        for endpoint in list(self.endpoints.values()):
            endpoint.tick()

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(0.1):
            self.tick()
