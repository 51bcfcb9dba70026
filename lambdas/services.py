"""A function's environment, checked once, and the stores that it leads to."""

import json
import os
import time
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated

import boto3
from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.parameters import SecretsProvider
from botocore.config import Config as ClientConfig
from pydantic import BaseModel, BeforeValidator, Json

from lambdas.stores.api_keys import ApiKeys
from lambdas.stores.batches import Batches
from lambdas.stores.calls import Calls
from lambdas.stores.claims import Claims
from lambdas.stores.erasures import Erasures
from lambdas.stores.events import Events
from lambdas.stores.files import Files
from lambdas.stores.fleets import Fleets
from lambdas.stores.inbox import InboxScans
from lambdas.stores.jobs import Jobs
from lambdas.stores.leases import Leases
from lambdas.stores.multipart import MultipartUploads
from lambdas.stores.out_claims import OutClaims
from lambdas.stores.pages import Pages
from lambdas.stores.queues import Queues
from lambdas.stores.reusable import Reusable
from lambdas.stores.reviews import Reviews
from lambdas.stores.runpod import Runpod, read_key
from lambdas.stores.spend import Spend
from lambdas.stores.table import Table
from pagefleet.cloud.runpod import Connection, Management
from pagefleet.config import Config
from pagefleet.documents.lambda_resources import LambdaResources

logger = Logger(service="pagefleet")


class Environment(BaseModel):
    """Each field is the variable `PAGEFLEET_<NAME>`. A function gets only the queues and endpoints it uses."""

    config: Annotated[Config, BeforeValidator(json.loads)]
    table: str
    documents_bucket: str
    work_bucket: str
    queues: Json[dict[str, str]]
    endpoints: Json[dict[str, str]] | None = None
    models_outside_ecr: Json[list[str]] | None = None
    runpod_url: str = ""
    runpod_management_url: str = ""
    runpod_secret: str = ""


class Invocation:
    """The memory and time that the function has left. An instance handles one event at a time."""

    def __init__(self, memory_mb: int) -> None:
        self._memory_mb, self._began = memory_mb, time.monotonic()

    def begin(self) -> None:
        self._began = time.monotonic()

    def deadline(self, seconds: float) -> float:
        """That long after the event arrived, by `time.monotonic`."""
        return self._began + seconds

    def resources(self, seconds: float) -> LambdaResources:
        return LambdaResources(self._memory_mb, self.deadline(seconds))


@dataclass(frozen=True)
class Services:
    config: Config
    models_outside_ecr: list[str]
    invocation: Invocation
    jobs: Jobs
    pages: Pages
    batches: Batches
    out_claims: OutClaims
    erasures: Erasures
    spend: Spend
    reusable: Reusable
    claims: Claims
    reviews: Reviews
    leases: Leases
    fleets: Fleets
    api_keys: ApiKeys
    inbox_scans: InboxScans
    files: Files
    multipart: MultipartUploads
    queues: Queues
    events: Events
    secrets: SecretsProvider
    calls: Calls
    runpod: Runpod


@cache
def services() -> Services:
    env = Environment.model_validate(
        {
            name.removeprefix("PAGEFLEET_").lower(): value
            for name, value in os.environ.items()
            if name.startswith("PAGEFLEET_")
        }
    )
    usual = ClientConfig(retries={"mode": "standard"}, connect_timeout=5, read_timeout=25, max_pool_connections=100)
    # boto3 would otherwise presign with the retired SigV2, and for the global host, which redirects.
    signing = usual.merge(ClientConfig(signature_version="s3v4", s3={"addressing_style": "virtual"}))
    # So that a call which stalls is made again well within the shortest function's time.
    quick = usual.merge(ClientConfig(read_timeout=5))
    session = boto3.Session()
    secrets = SecretsProvider(boto3_client=session.client("secretsmanager", config=quick))
    key = partial(read_key, secrets, env.runpod_secret)
    table = Table(session.client("dynamodb", config=quick), env.table)
    s3 = session.client("s3", config=signing)
    files = Files(s3, env.documents_bucket, env.work_bucket, env.config.work_days)
    return Services(
        config=env.config,
        models_outside_ecr=env.models_outside_ecr or [],
        invocation=Invocation(env.config.lambda_memory_mb),
        jobs=Jobs(table),
        pages=Pages(table),
        batches=Batches(table),
        out_claims=OutClaims(table),
        erasures=Erasures(table),
        spend=Spend(table),
        reusable=Reusable(table),
        claims=Claims(table, env.config.work_days),
        leases=Leases(table),
        fleets=Fleets(table),
        api_keys=ApiKeys(table),
        inbox_scans=InboxScans(table),
        files=files,
        reviews=Reviews(s3, files, table),
        multipart=MultipartUploads(s3, env.documents_bucket),
        queues=Queues(session.client("sqs", config=quick), env.queues),
        events=Events(session.client("events", config=quick)),
        secrets=secrets,
        calls=Calls(table),
        runpod=Runpod(Connection(env.runpod_url, key), Management(env.runpod_management_url, key), env.endpoints or {}),
    )
