"""Builds each model's worker image, and pushes it to ECR under a tag that is a hash of its content."""

import base64
import hashlib
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from infra.bundle import CHECKOUT
from infra.deploy.account import Account
from infra.deploy.image_expiry import expire_unused
from infra.deploy.programs import run
from pagefleet.cloud.names import EcrRepository
from pagefleet.config import Config, ModelConfig
from pagefleet.config.engines import ENGINES

_SOURCES = (
    "Dockerfile.worker",
    "handler",
    "pagefleet",
    "requirements/worker.txt",
    "requirements/doctr.in",
    "requirements/no-desktop.txt",
)
# RunPod's own roles, as its guide to private ECR images gives them.
_RUNPODS_ROLES = [
    f"arn:aws:iam::550005742258:role/prod-{region}-deployment-role" for region in ("us-east-1", "us-west-2")
]
_PULL_POLICY = {
    "Version": "2012-10-17",
    "Statement": [
        {
            "Sid": "RunpodPulls",
            "Effect": "Allow",
            "Principal": "*",
            "Action": [
                "ecr:GetAuthorizationToken",
                "ecr:BatchCheckLayerAvailability",
                "ecr:GetDownloadUrlForLayer",
                "ecr:BatchGetImage",
            ],
            "Condition": {"StringEquals": {"aws:PrincipalArn": _RUNPODS_ROLES}},
        }
    ],
}


def _source_files() -> list[Path]:
    found = (path for source in _SOURCES for path in (CHECKOUT / source, *(CHECKOUT / source).rglob("*")))
    return sorted(path.relative_to(CHECKOUT) for path in found if path.is_file() and "__pycache__" not in path.parts)


def image_tag(model: ModelConfig) -> str:
    """Settings that the endpoint can change, such as `ctx`, are left out, so that they need no rebuild."""
    digest = hashlib.sha256(json.dumps([model.engine, model.weights, model.revision, bool(model.server)]).encode())
    for path in _source_files():
        digest.update(path.as_posix().encode() + hashlib.sha256((CHECKOUT / path).read_bytes()).digest())
    return f"{model.engine}-{digest.hexdigest()[:20]}"


class Images:
    def __init__(self, account: Account, config: Config) -> None:
        self._account, self._config, self._ecr = account, config, account.client("ecr")
        self.repository = EcrRepository(account.id, account.region, f"pagefleet/{config.stage}")
        self._tags = {name: image_tag(model) for name, model in config.models.items() if not model.image}
        self.by_model = {
            name: f"{self.repository.host}/{self.repository.name}:{tag}" for name, tag in self._tags.items()
        }

    def missing(self) -> list[str]:
        """The models to build. Two that differ only in their settings share an image."""
        first_model = {tag: name for name, tag in reversed(self._tags.items())}
        return [name for tag, name in first_model.items() if not self._has(tag)]

    def publish(self, live_images: list[str]) -> None:
        """`live_images` are those of all the RunPod account's endpoints, since another stage may name one of ours."""
        if self._tags:
            with suppress(self._ecr.exceptions.RepositoryAlreadyExistsException):
                self._ecr.create_repository(repositoryName=self.repository.name, imageTagMutability="IMMUTABLE")
            self._ecr.set_repository_policy(repositoryName=self.repository.name, policyText=json.dumps(_PULL_POLICY))
        self._protect_from_expiry(live_images)  # First, since a push is what makes an older image expire.
        for name in self.missing():
            self._build(name)
            token = self._ecr.get_authorization_token()["authorizationData"][0]["authorizationToken"]
            user, _, password = base64.b64decode(token).decode().partition(":")
            run(["docker", "login", "--username", user, "--password-stdin", self.repository.host], stdin=password)
            run(["docker", "push", self.by_model[name]])

    def _protect_from_expiry(self, live_images: list[str]) -> None:
        """The deployed stack's images count too: a rollback goes back to them, and its workers are replaced slowly."""
        deployed, named = self._account.deployed, [model.image for model in self._config.models.values() if model.image]
        if not self._tags and self.repository not in map(EcrRepository.of, named):
            return  # Nothing is pushed or newly used, so the current lifecycle rules are still right.
        in_use = [*self.by_model.values(), *named, *live_images, *(deployed.images if deployed else ())]
        with suppress(self._ecr.exceptions.RepositoryNotFoundException):
            expire_unused(self._ecr, self.repository, in_use, only_add=bool(deployed and not deployed.is_settled))

    def _has(self, tag: str) -> bool:
        try:
            self._ecr.describe_images(repositoryName=self.repository.name, imageIds=[{"imageTag": tag}])
        except (self._ecr.exceptions.RepositoryNotFoundException, self._ecr.exceptions.ImageNotFoundException):
            return False
        return True

    def _build(self, name: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            context = Path(folder)
            for path in _source_files():
                (context / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / path, context / path)
            (context / "infra").mkdir()
            (context / "infra/pagefleet.toml").write_text(_only_model(name, self._config.model_named(name)), "utf-8")
            secret = ["--secret", "id=hf_token,env=HF_TOKEN"] if os.environ.get("HF_TOKEN") else []
            flags = ["--platform", "linux/amd64", "--provenance=false", "--build-arg", f"MODEL={name}", *secret]
            flags += ["--build-arg", _base_argument(self._config.models[name])]
            run(["docker", "build", *flags, "-f", f"{context}/Dockerfile.worker", "-t", self.by_model[name], folder])


def _base_argument(model: ModelConfig) -> str:
    return f"VLLM_VERSION={model.served_defaults.vllm_version}" if ENGINES[model.engine].served else "BASE=embedded"


def _only_model(name: str, model: ModelConfig) -> str:
    """The image runs on third-party machines, so it gets only this model's part of the configuration."""
    fields = model.model_dump(include={"engine", "ctx", "weights", "revision", "vllm_flags"}, exclude_defaults=True)
    if model.server:  # It only tells the build to bake no weights. The endpoint gives the real address.
        fields["server"] = "http://127.0.0.1"
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items()]
    return "\n".join([f'[models."{name}"]', *lines, ""])
