"""Serves a fake RunPod account on loopback, with one server for the job API and one for the management API."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from devstack.loopback import LoopbackServer
from devstack.runpod import api, management
from devstack.runpod.account import Account
from devstack.runpod.containers import Containers


@contextmanager
def open_account(containers: Containers) -> Iterator[Account]:
    account = Account(containers)
    with (
        closing(LoopbackServer(partial(api.answer, account))) as jobs,
        closing(LoopbackServer(partial(management.answer, account))) as settings,
    ):
        account.jobs_url, account.management_url = f"{jobs.url}/v2", f"{settings.url}/v2"
        try:
            yield account
        finally:
            for endpoint in list(account.endpoints.values()):
                endpoint.close()
