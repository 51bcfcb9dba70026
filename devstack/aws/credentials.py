"""Dummy credentials. Each function's access key id is its role's name, so that the proxy knows the caller."""

from functools import cache
from typing import Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.loaders import Loader, create_loader

from devstack.template import REGION

OWNER_KEY = "devstack"
SECRET = "devstack"


def aws_environment(url: str, access_key: str = OWNER_KEY) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ACCESS_KEY_ID": access_key,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@cache
def _loader() -> Loader:
    return create_loader()


def aws_session(access_key: str = OWNER_KEY) -> boto3.Session:
    """Sessions share botocore's service models, since loading them is most of the cost of creating a client."""
    core = botocore.session.get_session()
    core.register_component("data_loader", _loader())
    return boto3.Session(access_key, SECRET, region_name=REGION, botocore_session=core)


def aws_client(service: Any, url: str, access_key: str = OWNER_KEY) -> Any:
    config = Config(proxies={}, signature_version="s3v4" if service == "s3" else None)
    return aws_session(access_key).client(service, endpoint_url=url, config=config)
