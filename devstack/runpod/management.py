"""RunPod's management API, REST v2: endpoints, their workers, ECR delegations and the account's limits."""

import json
import re
import uuid
from collections import Counter
from http import HTTPStatus
from typing import Any

from werkzeug.wrappers import Request, Response

from devstack.runpod.account import Account
from devstack.runpod.api import json_body, json_reply
from devstack.runpod.endpoint import Endpoint
from devstack.runpod.settings import EndpointSettings

_STATES = ("running", "idle", "initializing", "throttled", "unhealthy")


def answer(account: Account, request: Request) -> Response:
    if request.headers.get("Authorization") != f"Bearer {account.key}":
        return _problem(401, "invalid bearer token")
    if seconds := account.management_limit.wait_needed():
        response = _problem(429, "rate limit exceeded")
        response.headers["Retry-After"] = str(seconds)
        return response
    try:
        return _route(account, request) or _problem(404, "not found")
    except ValueError as error:
        return _problem(422, str(error))


def _route(account: Account, request: Request) -> Response | None:
    match request.method, request.path.split("/")[1:]:
        case "GET", ["v2", "account", "limits"]:
            return json_reply({"serverlessWorkers": {"limit": account.worker_quota}})
        case "GET", ["v2", "serverless"]:
            return json_reply({"endpoints": [endpoint.describe() for endpoint in list(account.endpoints.values())]})
        case "POST", ["v2", "serverless"]:
            settings = EndpointSettings.model_validate(json_body(request))
            return _over_quota(account, settings.workers.max) or json_reply(
                account.add_endpoint(settings).describe(), 201
            )
        case _, ["v2", "serverless", endpoint_id, *rest] if endpoint_id in account.endpoints:
            return _serve_endpoint(account, account.endpoints[endpoint_id], request, rest)
        case _, ["v2", "registries", "delegations", *rest]:
            return _serve_delegations(account.delegations, request, rest)
    return None


def _serve_endpoint(account: Account, endpoint: Endpoint, request: Request, route: list[str]) -> Response | None:
    match request.method, route:
        case "GET", []:
            return json_reply(endpoint.describe())
        case "PATCH", []:
            settings = endpoint.settings.patched(json_body(request))
            if refusal := _over_quota(account, settings.workers.max - endpoint.settings.workers.max):
                return refusal
            endpoint.change(settings)
            return json_reply(endpoint.describe())
        case "DELETE", []:
            account.endpoints.pop(endpoint.id).close()
            return Response(status=204)
        case "GET", ["workers"]:
            workers = endpoint.listed_workers()
            counts = Counter(worker["status"].lower() for worker in workers)
            summary = {state: counts[state] for state in _STATES} | {"total": len(workers)}
            return json_reply({"workers": workers, "summary": summary, "endpointVersion": endpoint.version})
    return None


def _serve_delegations(known: dict[str, dict[str, Any]], request: Request, route: list[str]) -> Response | None:
    match request.method, route:
        case "GET", []:
            return json_reply({"delegations": list(known.values())})
        case "POST", []:
            body = json_body(request)
            arn = re.fullmatch(r"arn:aws:ecr:([a-z0-9-]+):(\d{12}):repository/(.+)", str(body.get("resource")))
            if arn is None or set(body) - {"resource", "name"}:
                raise ValueError("resource must be the ARN of an ECR repository")
            delegation = {"id": f"deleg_{uuid.uuid4().hex[:8]}", "name": body.get("name"), "repository": arn[3]}
            known[str(delegation["id"])] = delegation | {"awsRegion": arn[1], "awsUser": arn[2], "tag": "latest"}
            return json_reply(known[str(delegation["id"])], 201)
        case "DELETE", [delegation_id] if known.pop(delegation_id, None):
            return Response(status=204)
    return None


def _over_quota(account: Account, more: int) -> Response | None:
    quota, taken = account.worker_quota, sum(one.settings.workers.max for one in list(account.endpoints.values()))
    if quota is not None and more > 0 and taken + more > quota:
        return _problem(400, f"the endpoints' workers would exceed the account's quota of {quota}")
    return None


def _problem(status: int, detail: str) -> Response:
    body = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Response(json.dumps(body), status, content_type="application/problem+json")
