"""RunPod's job API for callers, and the protocol that its SDK speaks inside a worker."""

import json
from collections import Counter
from typing import Any

from werkzeug.wrappers import Request, Response

from devstack.runpod.account import Account
from devstack.runpod.containers import WORKER_KEY
from devstack.runpod.endpoint import Endpoint

_LARGEST_BODY = 10 * 2**20
# The SDK polls again immediately after an empty response, so the server must long-poll.
_LONG_POLL_SECONDS = 5
_CANCELS_AT_ONCE = 20
_WEEK_MS = 7 * 86_400_000
_POLICY_RANGES = {"executionTimeout": (5000, _WEEK_MS), "ttl": (10_000, _WEEK_MS)}


def answer(account: Account, request: Request) -> Response:
    _, version, endpoint_id, *route = (*request.path.split("/"), "", "")[: max(3, request.path.count("/") + 1)]
    key = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if key not in (account.key, WORKER_KEY):
        return json_reply({"error": "unauthorized"}, 401)
    endpoint = account.endpoints.get(endpoint_id)
    if version != "v2" or endpoint is None:
        return json_reply({"error": "endpoint not found"}, 404)
    if len(request.get_data()) > _LARGEST_BODY:
        return json_reply({"error": "exceeded max body size of 10MiB"}, 400)
    if route and route[0] in endpoint.limits and (seconds := endpoint.limits[route[0]].wait_needed()):
        return Response("Too Many Requests", 429, {"Retry-After": str(seconds)})
    serve = _serve_caller if key == account.key else _serve_worker
    try:
        response = serve(endpoint, request, route)
    except ValueError as error:
        return json_reply({"error": str(error)}, 400)
    return response or json_reply({"error": "not found"}, 404)


def _run(endpoint: Endpoint, body: dict[str, Any]) -> Response:
    if not isinstance(body.get("input"), dict):
        raise ValueError("input must be an object")
    policy = body.get("policy", {})
    for name, (least, most) in _POLICY_RANGES.items():
        if not least <= policy.get(name, least) <= most:
            raise ValueError(f"policy.{name} must be from {least} to {most}")
    if not endpoint.accept_request():
        return json_reply({"error": "ENDPOINT_PAUSED"}, 409)
    return json_reply(endpoint.jobs.submit(body["input"], policy))


def _cancel(endpoint: Endpoint, job_id: str) -> Response | None:
    if endpoint.jobs.slow_cancels() >= _CANCELS_AT_ONCE:
        return Response("Too Many Requests", 429)
    if seconds := endpoint.jobs.cancel(job_id, endpoint.platform.delays.cancel):
        endpoint.platform.hold_request(seconds)
        endpoint.jobs.enforce_time_limits()
    return json_reply(job) if (job := endpoint.jobs.status(job_id)) else None


def _serve_caller(endpoint: Endpoint, request: Request, route: list[str]) -> Response | None:
    match request.method, route:
        case "POST", ["run"]:
            return _run(endpoint, json_body(request))
        case "POST", ["purge-queue"]:
            return json_reply({"removed": endpoint.jobs.purge(), "status": "completed"})
        case "GET", ["status", job_id]:
            return json_reply(job) if (job := endpoint.jobs.status(job_id)) else None
        case "POST", ["cancel", job_id]:
            return _cancel(endpoint, job_id)
        case "GET", ["health"]:
            return json_reply(_health(endpoint))
    return None


def _serve_worker(endpoint: Endpoint, request: Request, route: list[str]) -> Response | None:
    worker = endpoint.workers.get(route[1]) if len(route) > 1 else None
    if worker is None:
        return None
    match request.method, route:
        case "GET", ["job-take" | "job-take-batch" as kind, _]:
            worker.has_polled = True
            most = request.args.get("batch_size", 1, type=int)
            jobs = endpoint.jobs.take(worker.id, most, _LONG_POLL_SECONDS, lambda: worker.takes_jobs)
            return json_reply(jobs if kind == "job-take-batch" else jobs[0]) if jobs else Response(status=204)
        case "POST", ["job-done", _, job_id]:
            body = json_body(request)  # JSON, though the SDK labels it as a form.
            if body.get("stopPod"):
                worker.retiring = True
            endpoint.jobs.report(worker.id, job_id, body)
            return json_reply({})
        case "GET", ["job-stop", _]:
            job_ids = endpoint.jobs.jobs_to_stop(worker.id, _LONG_POLL_SECONDS)
            return json_reply({"jobsToStop": job_ids}) if job_ids else Response(status=204)
        case "GET", ["ping", _]:
            return json_reply({})
    return None


def _health(endpoint: Endpoint) -> dict[str, Any]:
    jobs = endpoint.jobs.counts()
    workers = Counter(worker["status"].lower() for worker in endpoint.listed_workers())
    names = {"completed": "COMPLETED", "failed": "FAILED", "inProgress": "IN_PROGRESS", "inQueue": "IN_QUEUE"}
    states = ("idle", "initializing", "ready", "running", "throttled", "unhealthy")
    return {
        "jobs": {name: jobs[status] for name, status in names.items()},
        "workers": {state: workers[state] for state in states},
    }


def json_body(request: Request) -> dict[str, Any]:
    body = json.loads(request.get_data())
    if not isinstance(body, dict):
        raise ValueError("the body must be a JSON object")
    return body


def json_reply(body: object, status: int = 200) -> Response:
    return Response(json.dumps(body), status, content_type="application/json")
