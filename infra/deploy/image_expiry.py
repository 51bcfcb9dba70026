"""The lifecycle policy of the stage's repository. ECR knows only when an image was pushed, not whether it is used.

So each deploy writes a rule for every image in use, which protects it from the last rule. The last rule expires by
count and not by age, so an image can expire only after a deploy, which has just checked what is in use.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pagefleet.cloud.names import EcrRepository

_NEWEST_KEPT = 3
_MOST_RULES = 50  # ECR's limit.


def expire_unused(ecr: Any, repository: EcrRepository, images_in_use: Iterable[str], *, only_add: bool) -> None:
    """`only_add` keeps every tag that is protected now. Use it when it is unknown which image a rollback needs."""
    tags = {tag for image in images_in_use for tag in _tags_of(ecr, repository, image)}
    rules = []
    if only_add:
        try:
            rules = json.loads(ecr.get_lifecycle_policy(repositoryName=repository.name)["lifecyclePolicyText"])["rules"]
        except ecr.exceptions.LifecyclePolicyNotFoundException:
            return
    tags.update(tag for rule in rules for tag in rule["selection"].get("tagPrefixList", ()))
    if len(tags) < _MOST_RULES:
        ecr.put_lifecycle_policy(repositoryName=repository.name, lifecyclePolicyText=json.dumps(_policy(sorted(tags))))
    else:
        with suppress(ecr.exceptions.LifecyclePolicyNotFoundException):
            ecr.delete_lifecycle_policy(repositoryName=repository.name)


def _tags_of(ecr: Any, repository: EcrRepository, image: str) -> list[str]:
    if EcrRepository.of(image) != repository:
        return []
    name, _, digest = image.partition("@")
    if not digest:
        return [name.partition(":")[2] or "latest"]
    try:
        found = ecr.describe_images(repositoryName=repository.name, imageIds=[{"imageDigest": digest}])
    except ecr.exceptions.ImageNotFoundException:
        return []
    return [tag for one in found["imageDetails"] for tag in one.get("imageTags", ())]


def _policy(tags: list[str]) -> dict[str, Any]:
    """A later rule never expires an image that an earlier one selects. One rule per tag: a list means all of them."""
    rules = [(f"In use: {tag}", {"tagPrefixList": [tag], "countNumber": 9999}) for tag in tags]
    rules.append(("Old and not in use", {"tagPatternList": ["*"], "countNumber": _NEWEST_KEPT}))
    return {
        "rules": [
            {
                "rulePriority": priority,
                "description": description,
                "selection": {"tagStatus": "tagged", "countType": "imageCountMoreThan", **selection},
                "action": {"type": "expire"},
            }
            for priority, (description, selection) in enumerate(rules, 1)
        ]
    }
