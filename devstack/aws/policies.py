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
        self._statements_for = cache(self._find_statements)

    @classmethod
    def of(cls, template: Template) -> Self:
        statements: dict[str, list[Properties]] = defaultdict(
            list, {role: [] for role in template.of_type("AWS::IAM::Role")}
        )
        # CDK moves the statements that would overfill a role's inline policy into a managed one.
        for policy in (template.of_type("AWS::IAM::Policy") | template.of_type("AWS::IAM::ManagedPolicy")).values():
            for role in policy["Roles"]:
                statements[role] += policy["PolicyDocument"]["Statement"]
        return cls(dict(statements))

    def lacking(self, call: Call) -> Need | None:
        """The first permission that the call needs and lacks.

        A key that belongs to no role is the account owner's, and may do anything. An unsigned call may do nothing.
        """
        if call.access_key is not None and call.access_key not in self._statements:
            return None
        for need in call.needs:
            if not any(_allows(one, need) for one in self._statements_for(call.access_key or "", need.action)):
                return need
        return None

    def may_list(self, call: Call) -> bool:
        need = Need("s3:ListBucket", call.needs[0].resource.partition("/")[0])
        return self.lacking(Call("s3", "ListBucket", call.access_key, [need])) is None

    def _find_statements(self, role: str, action: str) -> list[Properties]:
        """Every Deny is included, so that `_allows` rejects it as unsupported instead of ignoring it."""
        statements = self._statements.get(role, [])
        return [one for one in statements if one["Effect"] != "Allow" or _matches(one["Action"], action)]


def _allows(statement: Properties, need: Need) -> bool:
    match statement:
        case {
            "Effect": "Allow",
            "Condition": {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": keys}}
            | {"StringLike": {"s3:prefix": keys}}
            | {"StringEquals": {"events:source": keys}},
        } if len(statement["Condition"]) == 1:
            holds = need.condition_value is not None and _matches(keys, need.condition_value)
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
