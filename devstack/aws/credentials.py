"""Dummy credentials. Each function's key id is its role's name, so that the gate knows who calls."""

from typing import Any

import boto3
from botocore.config import Config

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


def aws_client(service: Any, url: str, access_key: str = OWNER_KEY) -> Any:
    session = boto3.Session(access_key, SECRET, region_name=REGION)
    config = Config(proxies={}, signature_version="s3v4" if service == "s3" else None)
    return session.client(service, endpoint_url=url, config=config)
