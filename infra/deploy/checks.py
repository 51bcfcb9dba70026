"""The checks that run before a deploy changes anything. Each yields a message for every problem that it finds."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from botocore.exceptions import ClientError

from infra.deploy.account import Account, DeployedStack
from pagefleet.cloud.names import (
    ENDPOINT_TAG_VARIABLE,
    IN_FLIGHT_INDEX,
    EcrRepository,
    endpoint_tag,
)
from pagefleet.cloud.runpod import Endpoint, Management, RunpodError, patiently
from pagefleet.config import Config

# For each kind of store, the properties that CloudFormation can change only by replacing it.
_REPLACING = {
    "AWS::S3::Bucket": ("BucketName",),
    "AWS::DynamoDB::Table": ("TableName", "KeySchema", "LocalSecondaryIndexes"),
}
_SMALLEST_QUOTA = 5
_QUEUE_COUNTS = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "Delayed", "NotVisible")]


def runpod_faults(
    runpod: Management, config: Config, deployed: DeployedStack | None, *, is_new_key: bool = False
) -> Iterator[str]:
    try:
        endpoints = patiently(runpod.endpoints)()
        if any(not model.image or EcrRepository.of(model.image) for model in config.models.values()):
            patiently(runpod.delegations)()
    except RunpodError as error:
        yield (
            f"Cannot access RunPod. {error.in_full} RUNPOD_API_KEY needs permission to manage endpoints and registries."
        )
        return
    ours = {endpoint_tag(deployed.id, name) for name in deployed.resources} if deployed else set()
    if is_new_key and deployed and not any((one.env or {}).get(ENDPOINT_TAG_VARIABLE) in ours for one in endpoints):
        yield (
            "This RunPod key is another account's: it cannot see any of the stage's endpoints. "
            "Unset RUNPOD_API_KEY to use the stored key."
        )
    others = Counter[str]()
    for endpoint in endpoints:
        if (endpoint.env or {}).get(ENDPOINT_TAG_VARIABLE) not in ours:
            others[endpoint.name] += _quota_needed(endpoint)
    wanted = sum(model.fleet.max_workers for model in config.models.values())
    if wanted + others.total() <= _SMALLEST_QUOTA:
        return
    try:
        quota = patiently(runpod.worker_quota)()
    except RunpodError as error:
        yield f"Cannot read RunPod's worker quota. {error.in_full} The key needs the scope account:read."
        return
    if quota is not None and wanted + others.total() > quota:
        taken = ", ".join(f"{name} {count}" for name, count in others.items() if count) or "none"
        yield (
            f"max_workers adds up to {wanted}, and other endpoints take {others.total()} ({taken}), but RunPod "
            f"allows this account {quota}. Lower max_workers, or raise the quota: it grows with the account's balance."
        )


def _quota_needed(endpoint: Endpoint) -> int:
    """An idle pagefleet stage lowers its worker limit, so count the max_workers in its endpoint's name instead."""
    configured = re.fullmatch(r"pagefleet-.*-max(\d+)-[0-9a-f]+", endpoint.name)
    return max(endpoint.max_workers, int(configured[1]) if configured else 0)


def replaced_stores(deployed: DeployedStack, resources: dict[str, Any]) -> Iterator[str]:
    for name, old in deployed.resources.items():
        new = resources.get(name)
        for key in _REPLACING.get(old["Type"], ()):
            if new is None or old.get("Properties", {}).get(key) != new.get("Properties", {}).get(key):
                yield f"This deploy would replace {name}, leaving its data behind. Undo that, or use a new stage."
                break


def moved_bucket(deployed: DeployedStack, config: Config) -> Iterator[str]:
    current = deployed.outputs.get("DocumentsBucket")
    if (
        current
        and config.documents_bucket != current
        and (config.documents_bucket or not deployed.owns_documents_bucket)
    ):
        yield f"The documents are in {current}, and `documents_bucket` would move them. Undo that, or use a new stage."


def removed_busy_models(account: Account, deployed: DeployedStack, config: Config) -> Iterator[str]:
    sqs, dynamodb = account.client("sqs"), account.client("dynamodb")
    queues = deployed.queues
    for model in {name.partition("/")[2] for name in queues if "/" in name} - set(config.models):
        urls = [url for name, url in queues.items() if name.partition("/")[2] == model]
        replies = (sqs.get_queue_attributes(QueueUrl=url, AttributeNames=_QUEUE_COUNTS) for url in urls)
        pages = sum(int(count) for reply in replies for count in reply["Attributes"].values())
        pages += dynamodb.query(
            TableName=deployed.outputs["Table"],
            IndexName=IN_FLIGHT_INDEX,
            KeyConditionExpression="flying_for = :model",
            ExpressionAttributeValues={":model": {"S": model}},
            Select="COUNT",
        )["Count"]
        if pages:
            yield (
                f"The model {model} would be removed with {pages} pages unread. "
                f"Keep [models.{model}] in the configuration until they are done."
            )


def mutable_image_tags(config: Config) -> Iterator[str]:
    for name, model in config.models.items():
        if model.image and (model.image.endswith(":latest") or not re.search(r"[:@][^/]+$", model.image)):
            yield f"models.{name}.image needs a tag or digest that never moves, or workers would run different code."


def unnamed_kms_key(account: Account, config: Config) -> Iterator[str]:
    if not config.documents_bucket or config.kms_keys:
        return
    try:
        reply = account.client("s3").get_bucket_encryption(Bucket=config.documents_bucket)
    except ClientError:
        return  # The bucket does not exist yet, or a later check reports that it cannot be accessed.
    for rule in reply["ServerSideEncryptionConfiguration"]["Rules"]:
        key = rule.get("ApplyServerSideEncryptionByDefault", {}).get("KMSMasterKeyID")
        if key and not key.endswith("alias/aws/s3"):
            yield f"{config.documents_bucket} is encrypted with the KMS key {key}. Put that key's ARN in `kms_keys`."
