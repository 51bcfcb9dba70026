"""RunPod's two HTTP faces: the job API for callers, and the protocol that its SDK speaks in a worker."""

import json
import secrets
from collections import Counter
from typing import Any

from werkzeug.wrappers import Request, Response

from devstack.runpod.endpoint import WORKER_KEY, Endpoint

_LARGEST_BODY = 10 * 2**20
# The SDK asks again at once after an empty answer, so the server must hold the request.
_LONG_POLL_SECONDS = 5
_WEEK_MS = 7 * 86_400_000
_POLICY_RANGES = {"executionTimeout": (5000, _WEEK_MS), "ttl": (10_000, _WEEK_MS)}


class RunpodApi:
    def __init__(self) -> None:
        self.key = f"rpa_{secrets.token_hex(16)}"
        self.endpoints: dict[str, Endpoint] = {}

    def answer(self, request: Request) -> Response:
        _, version, endpoint_id, *route = (*request.path.split("/"), "", "")[: max(3, request.path.count("/") + 1)]
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if key not in (self.key, WORKER_KEY):
            return _json({"error": "unauthorized"}, 401)
        if version != "v2" or endpoint_id not in self.endpoints:
            return _json({"error": "endpoint not found"}, 404)
        if len(request.get_data()) > _LARGEST_BODY:
            return _json({"error": "exceeded max body size of 10MiB"}, 400)
        serve = _serve_caller if key == self.key else _serve_worker
        try:
            response = serve(self.endpoints[endpoint_id], request, route)
        except ValueError as error:
            return _json({"error": str(error)}, 400)
        return response or _json({"error": "not found"}, 404)


def _serve_caller(endpoint: Endpoint, request: Request, route: list[str]) -> Response | None:
    match request.method, route:
        case "POST", ["run"]:
            body = _body(request)
            if not isinstance(body.get("input"), dict):
                raise ValueError("input must be an object")
            policy = body.get("policy", {})
            for name, (least, most) in _POLICY_RANGES.items():
                if not least <= policy.get(name, least) <= most:
                    raise ValueError(f"policy.{name} must be from {least} to {most}")
            return _json(endpoint.jobs.submit(body["input"], policy))
        case "GET", ["status", job_id]:
            return _json(job) if (job := endpoint.jobs.status(job_id)) else None
        case "POST", ["cancel", job_id]:
            return _json(job) if (job := endpoint.jobs.cancel(job_id)) else None
        case "GET", ["health"]:
            return _json(_health(endpoint))
    return None


def _serve_worker(endpoint: Endpoint, request: Request, route: list[str]) -> Response | None:
    worker = endpoint.workers.get(route[1]) if len(route) > 1 else None
    if worker is None:
        return None
    match request.method, route:
        case "GET", ["job-take" | "job-take-batch" as kind, _]:
            worker.has_polled = True
            most = 0 if worker.retiring else request.args.get("batch_size", 1, type=int)
            jobs = endpoint.jobs.take(worker.id, most, _LONG_POLL_SECONDS)
            return _json(jobs if kind == "job-take-batch" else jobs[0]) if jobs else Response(status=204)
        case "POST", ["job-done", _, job_id]:
            body = _body(request)  # JSON, though the SDK labels it as a form.
            worker.retiring |= bool(body.get("stopPod"))
            endpoint.jobs.report(worker.id, job_id, body)
            return _json({})
        case "GET", ["job-stop", _]:
            job_ids = endpoint.jobs.jobs_to_stop(worker.id, _LONG_POLL_SECONDS)
            return _json({"jobsToStop": job_ids}) if job_ids else Response(status=204)
        case "GET", ["ping", _]:
            return _json({})
    return None


def _health(endpoint: Endpoint) -> dict[str, Any]:
    jobs = endpoint.jobs.counts()
    # As on RunPod, a worker that is still loading its model counts as running.
    workers = Counter("running" if worker.process else "initializing" for worker in list(endpoint.workers.values()))
    names = {"completed": "COMPLETED", "failed": "FAILED", "inProgress": "IN_PROGRESS", "inQueue": "IN_QUEUE"}
    states = ("idle", "initializing", "ready", "running", "throttled", "unhealthy")
    return {
        "jobs": {name: jobs[status] for name, status in names.items()},
        "workers": {state: workers[state] for state in states},
    }


def _body(request: Request) -> dict[str, Any]:
    body = json.loads(request.get_data())
    if not isinstance(body, dict):
        raise ValueError("the body must be a JSON object")
    return body


def _json(body: object, status: int = 200) -> Response:
    return Response(json.dumps(body), status, content_type="application/json")
