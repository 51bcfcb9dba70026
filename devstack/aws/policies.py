"""The template's IAM policies, applied to each call that a function makes or presigns."""

import re
from collections import defaultdict
from functools import cache
from typing import Any, Self

from devstack.aws.calls import Call, Need
from devstack.template import Properties, Template


class Policies:
    def __init__(self, statements_by_role: dict[str, list[Properties]]) -> None:
        self._statements = statements_by_role

    @classmethod
    def of(cls, template: Template) -> Self:
        statements: dict[str, list[Properties]] = defaultdict(
            list, {role: [] for role in template.of_type("AWS::IAM::Role")}
        )
        for policy in template.of_type("AWS::IAM::Policy").values():
            for role in policy["Roles"]:
                statements[role] += policy["PolicyDocument"]["Statement"]
        return cls(dict(statements))

    def lacking(self, call: Call) -> Need | None:
        """Any key that is no role's is the account's owner, who may do anything. No key may do nothing."""
        if call.access_key is not None and call.access_key not in self._statements:
            return None
        statements = self._statements.get(call.access_key or "", [])
        return next((need for need in call.needs if not any(_allows(one, need) for one in statements)), None)

    def may_list(self, call: Call) -> bool:
        need = Need("s3:ListBucket", call.needs[0].resource.partition("/")[0])
        return self.lacking(Call("s3", "ListBucket", call.access_key, [need])) is None


def _allows(statement: Properties, need: Need) -> bool:
    if not _matches(statement["Action"], need.action) and statement["Effect"] == "Allow":
        return False
    match statement:
        case {
            "Effect": "Allow",
            "Condition": {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": keys}}
            | {"StringLike": {"s3:prefix": keys}}
            | {"StringEquals": {"events:source": keys}},
        } if len(statement["Condition"]) == 1:
            holds = need.leading_key is not None and _matches(keys, need.leading_key)
        case {"Effect": "Allow"} if "Condition" not in statement:
            holds = True
        case _:
            raise NotImplementedError(f"The local stack cannot evaluate {statement}")
    return holds and _matches(statement["Resource"], need.resource)


def _matches(patterns: Any, value: str) -> bool:
    return bool(_compiled(*([patterns] if isinstance(patterns, str) else patterns)).fullmatch(value))


@cache
def _compiled(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, patterns)).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)
