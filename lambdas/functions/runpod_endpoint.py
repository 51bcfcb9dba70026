"""The CloudFormation resource that is a RunPod endpoint. Any event may come twice, or after one that failed."""

import json
import os
from typing import Any

import boto3
import httpx
from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.parameters import SecretsProvider

from lambdas.stores.runpod import read_key
from pagefleet.cloud.names import ENDPOINT_TAG_VARIABLE, EcrRepository, endpoint_tag
from pagefleet.cloud.runpod import Endpoint, Management, RunpodError, patiently
from pagefleet.http import retry_temporary

logger = Logger(service="pagefleet")

_DELEGATION_NAME = "pagefleet"
_EXCLUDED = "excludedTypes"
EndpointSettings = dict[str, Any]


def handler(event: dict[str, Any], _context: object) -> None:
    # RunPod's id cannot be the resource's: a create whose answer is lost would leave an endpoint that nobody owns.
    tag = endpoint_tag(event["StackId"], event["LogicalResourceId"])
    answer = {name: event[name] for name in ("StackId", "RequestId", "LogicalResourceId")}
    answer |= {"PhysicalResourceId": event.get("PhysicalResourceId", tag), "Status": "SUCCESS"}
    try:
        key = read_key(SecretsProvider(boto3_session=boto3.Session()), os.environ["PAGEFLEET_RUNPOD_SECRET"])
        runpod = Management(os.environ["PAGEFLEET_RUNPOD_MANAGEMENT_URL"], lambda: key)
        settings = json.loads(event["ResourceProperties"]["Settings"])
        if event["RequestType"] == "Delete":
            remove(runpod, tag, settings)
        else:
            answer["Data"] = {"Id": ensure(runpod, tag, settings)}
    except RunpodError as error:
        answer |= {"Status": "FAILED", "Reason": error.in_full}
    except Exception as error:  # Without an answer, CloudFormation waits until its time is up.
        logger.exception("An endpoint could not be changed")
        answer |= {"Status": "FAILED", "Reason": f"{type(error).__name__}; see this function's log."}
    logger.info("Answering CloudFormation", request=event["RequestType"], status=answer["Status"])
    try:
        _send(event["ResponseURL"], answer)
    except httpx.HTTPError as error:  # Its own message would put the signed URL in the log.
        raise RuntimeError(f"CloudFormation took no answer ({type(error).__name__})") from None


@retry_temporary
def _send(url: str, answer: dict[str, Any]) -> None:
    # The URL is signed for no content type.
    httpx.put(url, content=json.dumps(answer), headers={"content-type": ""}, timeout=10).raise_for_status()


@patiently
def ensure(runpod: Management, tag: str, settings: EndpointSettings) -> str:
    """Each attempt looks first, so one whose answer was lost makes no second endpoint."""
    _delegate(runpod, settings["image"])
    settings = settings | {
        "name": f"{settings['name']}-{tag}",
        "env": settings["env"] | {ENDPOINT_TAG_VARIABLE: tag},
    }
    created = []
    if not _tagged(runpod.endpoints(), tag):
        # Dispatch raises the worker limit, as pages and boots allow.
        created = [runpod.create_endpoint(settings | {"workers": settings["workers"] | {"max": 1}})]
    oldest, *duplicates = _tagged(runpod.endpoints(), tag) or created
    for duplicate in duplicates:
        runpod.delete_endpoint(duplicate.id)
    if changes := _changes(oldest, settings):
        runpod.change_endpoint(oldest.id, changes)
    return oldest.id


@patiently
def remove(runpod: Management, tag: str, settings: EndpointSettings) -> None:
    endpoints = runpod.endpoints()
    ours = _tagged(endpoints, tag)
    for endpoint in ours:
        runpod.delete_endpoint(endpoint.id)
    repository = EcrRepository.of(settings["image"])
    if repository and all(
        EcrRepository.of(other.image or "") != repository for other in endpoints if other not in ours
    ):
        try:
            _revoke(runpod, repository)
        except RunpodError as error:  # A delegation costs nothing, and must not make a rollback fail.
            logger.warning("A delegation was left", cause=str(error))


def _revoke(runpod: Management, repository: EcrRepository) -> None:
    for delegation in runpod.delegations():
        is_same = (delegation.repository, delegation.region) == (repository.name, repository.region)
        if is_same and delegation.name == f"{_DELEGATION_NAME}-{repository.account}":
            runpod.revoke(delegation.id)


def _tagged(endpoints: list[Endpoint], tag: str) -> list[Endpoint]:
    """By its name or its environment, since either can be edited in RunPod's console."""
    ours = [one for one in endpoints if tag in one.name or (one.env or {}).get(ENDPOINT_TAG_VARIABLE) == tag]
    return sorted(ours, key=lambda endpoint: (endpoint.created_at, endpoint.id))


def _changes(endpoint: Endpoint, settings: EndpointSettings) -> EndpointSettings:
    """Only what differs, because a write to the image or the environment replaces every worker."""
    live = endpoint.model_dump()
    workers = dict(settings["workers"])
    if endpoint.max_workers <= workers["max"]:
        del workers["max"]  # A deploy may lower the live worker limit, but never raises it.

    def differs(name: str, wanted: Any) -> bool:
        if name in ("gpu", "workers"):  # RunPod adds its defaults to these.
            now = live.get(name) or {}
            # Sending the pools without exclusions is what clears them.
            excludes_others = set(now.get(_EXCLUDED) or ()) != set(wanted.get(_EXCLUDED, ()))
            return excludes_others or any(now.get(part) != value for part, value in wanted.items() if part != _EXCLUDED)
        if name == "mounts":
            return _network_volumes(live.get(name)) != _network_volumes(wanted)
        return (live.get(name) or None) != (wanted or None)

    changeable = {name: value for name, value in settings.items() if name != "type"} | {"workers": workers}
    changes = {name: value for name, value in changeable.items() if differs(name, value)}
    return changes | ({"scaling": settings["scaling"]} if "workers" in changes else {})


def _network_volumes(mounts: dict[str, Any] | None) -> set[str]:
    return {mount["volumeId"] for mount in (mounts or {}).get("network") or ()}


def _delegate(runpod: Management, image: str) -> None:
    """RunPod pulls from ECR with a role of its own, once the repository is registered with it."""
    if repository := EcrRepository.of(image):
        name = f"{_DELEGATION_NAME}-{repository.account}"
        if not any(
            (known.repository, known.region) == (repository.name, repository.region)
            and (known.name == name or repository.account in known.account)
            for known in runpod.delegations()
        ):
            runpod.delegate(repository.arn, name)
