"""AWS caps Lambda memory on some accounts. No API reports the cap: it shows only when creating a function fails."""

import json
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from botocore.exceptions import ClientError, WaiterError

from infra.bundle import LAMBDA_PYTHON
from infra.deploy.account import Account
from infra.deploy.programs import say
from pagefleet.cloud.names import LEAST_MEMORY_MB

_REFUSAL = re.compile(r"memorysize'.*less than or equal to (\d+)", re.IGNORECASE)
_FOR_FIVE_MINUTES = {"Delay": 5, "MaxAttempts": 60}
_MOST_EVENTS = 1000


def is_known_to_fit(account: Account, megabytes: int) -> bool:
    resources = account.deployed.resources.values() if account.deployed and account.deployed.is_settled else ()
    sizes = (one.get("Properties", {}).get("MemorySize", 0) for one in resources)
    return megabytes <= max([LEAST_MEMORY_MB, *sizes])


def refusal_of_a_trial(account: Account, megabytes: int) -> str | None:
    """Create and delete an empty function of that size in its own stack. Returns advice only if the cap refused it."""
    # No stage's stack can have this name.
    cloudformation, name = account.client("cloudformation"), f"memory-check-{account.stack_name}"
    try:
        cloudformation.delete_stack(StackName=name)  # In case an interrupted deploy left it behind.
        cloudformation.get_waiter("stack_delete_complete").wait(StackName=name, WaiterConfig=_FOR_FIVE_MINUTES)
        body = json.dumps(_one_function(megabytes))
        cloudformation.create_stack(
            StackName=name, TemplateBody=body, Capabilities=["CAPABILITY_IAM"], OnFailure="DO_NOTHING"
        )
        with suppress(WaiterError):
            cloudformation.get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig=_FOR_FIVE_MINUTES)
        return refusal_of(account, name, megabytes)
    except (ClientError, WaiterError) as error:
        say(f"The memory check could not run, so the deploy continues without it. {error}")
        return None
    finally:
        with suppress(ClientError):
            cloudformation.delete_stack(StackName=name)


def refusal_of(account: Account, stack_name: str, megabytes: int) -> str | None:
    """Advice for the user if the stack's last update failed because of the cap, and otherwise None."""
    pages = account.client("cloudformation").get_paginator("describe_stack_events").paginate(StackName=stack_name)
    with suppress(ClientError):
        for event in islice(pages.search("StackEvents"), _MOST_EVENTS):  # Newest first.
            reason = event.get("ResourceStatusReason", "")
            if (refusal := _REFUSAL.search(reason)) and int(refusal[1]) < megabytes:
                return _advice(int(refusal[1]), megabytes)
            if reason == "User Initiated":
                break
    return None


def _advice(cap: int, megabytes: int) -> str:
    fact = f"AWS gives this account's Lambda functions at most {cap} MB, and lambda_memory_mb is {megabytes}."
    if cap < LEAST_MEMORY_MB:
        return f"{fact} The pipeline needs {LEAST_MEMORY_MB}, so ask AWS Support to lift the cap."
    return f"{fact} Put `lambda_memory_mb = {cap}` at the top of the configuration, or ask AWS Support to lift the cap."


def _one_function(megabytes: int) -> dict[str, Any]:
    trust = {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"}
    role = {"AssumeRolePolicyDocument": {"Version": "2012-10-17", "Statement": [trust]}}
    function = {
        "Role": {"Fn::GetAtt": ["Role", "Arn"]},
        "Runtime": f"python{LAMBDA_PYTHON}",
        "Architectures": ["arm64"],
        "Handler": "index.handler",
        "Code": {"ZipFile": "def handler(event, context): pass"},
        "MemorySize": megabytes,
    }
    return {
        "Description": "pagefleet: a check of this account's cap on Lambda memory. It can be deleted at any time.",
        "Resources": {
            "Role": {"Type": "AWS::IAM::Role", "Properties": role},
            "Function": {"Type": "AWS::Lambda::Function", "Properties": function},
        },
    }
