"""The steps of each command."""

import getpass
import json
import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from infra.bundle import build_bundle
from infra.deploy import checks, memory_cap
from infra.deploy.account import Account, DeployedStack
from infra.deploy.capacity import capacity_warnings
from infra.deploy.images import Images
from infra.deploy.operations import Keys, redrive
from infra.deploy.programs import KEY_VARIABLE, DeployError, cdk, docker_is_running, npx, say
from pagefleet.cloud.api_keys import Role, key_id
from pagefleet.cloud.names import WEBHOOK_SECRET_PREFIX, runpod_secret_name, webhook_secret_name
from pagefleet.cloud.runpod import MANAGEMENT_URL, Management, patiently
from pagefleet.config import Config
from pagefleet.errors import UsageError


@dataclass
class Stage:
    config: Config
    config_path: Path
    folder: Path
    """Where the bundle and the synthesised stack are written."""

    def __post_init__(self) -> None:
        self._account = Account(self.config)
        self._assembly = self.folder / f"cdk-{self.config.stage}"
        say(f"{self._account.stack_name}, in account {self._account.id} and region {self._account.region}")

    def deploy(self) -> None:
        account, key = self._account, self._runpod_key()
        images = Images(account, self.config)
        runpod = Management(os.environ.get("PAGEFLEET_RUNPOD_MANAGEMENT_URL", MANAGEMENT_URL), lambda: key)
        is_new_key = account.stored_runpod_key() not in (None, key)
        faults = [
            *checks.runpod_faults(runpod, self.config, account.deployed, is_new_key=is_new_key),
            *self._local_and_aws_faults(),
        ]
        if (missing := images.missing()) and not docker_is_running():
            faults.append(
                f"Docker is not running, and an image must be built for {', '.join(missing)}. "
                "Start Docker, or set the model's `image` to a prebuilt one."
            )
        _stop_if_any(faults)
        self._warn_of_bottlenecks()
        _stop_if_any(self._synthesise(images))
        if missing and not memory_cap.is_known_to_fit(account, megabytes := self.config.lambda_memory_mb):
            say(f"Checking that this account allows Lambda functions of {megabytes} MB, before building the image...")
            if refusal := memory_cap.refusal_of_a_trial(account, megabytes):
                _stop_if_any([refusal])

        images.publish([endpoint.image for endpoint in patiently(runpod.endpoints)() if endpoint.image])
        account.store_runpod_key(key)
        if not account.is_bootstrapped():
            cdk(account.region, "bootstrap", f"aws://{account.id}/{account.region}")
        self._deploy_stack()
        deployed = account.read_stack()
        if deployed is None:
            raise DeployError("step_failed", f"CDK finished, but there is no stack {account.stack_name}.")
        self._print_next_steps(deployed)

    def diff(self) -> None:
        images = Images(self._account, self.config)
        faults = [*self._local_and_aws_faults(), *self._synthesise(images)]
        # A change set would upload the bundle, and a preview must change nothing.
        cdk(self._account.region, "diff", "--app", str(self._assembly), "--no-change-set")
        self._warn_of_bottlenecks()
        for name in images.missing():
            say(f"The image of {name} would be built and pushed.")
        _stop_if_any(faults)

    def _warn_of_bottlenecks(self) -> None:
        for warning in capacity_warnings(self.config):
            say(f"Warning: {warning}")

    def destroy(self, confirmed: bool) -> None:
        account = self._account
        deployed = account.read_stack(even_failed=True) or self._deployed()
        if not confirmed and not (
            sys.stdin.isatty() and input("Type the stage's name to destroy it: ") == self.config.stage
        ):
            raise UsageError("not_confirmed", "Nothing was destroyed. To destroy without being asked, add ARGS=--yes.")
        cloudformation = account.client("cloudformation")
        say("Deleting the stack and its RunPod endpoints...")
        cloudformation.delete_stack(StackName=deployed.id)
        cloudformation.get_waiter("stack_delete_complete").wait(StackName=deployed.id)
        if not deployed.outputs:
            print("Destroyed the stack that a failed first deploy had left behind.")
            return
        print(
            f"Destroyed. Your documents are still in s3://{deployed.outputs['DocumentsBucket']}.\n"
            f"Also kept: the table {deployed.outputs['Table']}, the work bucket (whose objects expire), the secret "
            f"{runpod_secret_name(self.config.stage)} and the images in ECR's pagefleet/{self.config.stage}."
        )

    def create_key(self, name: str, role: Role, holder: str | None, table: str | None) -> None:
        key = self._keys(table).create(name, role, holder)
        say(f"A new key named {name}, with the role {role} and the id {key_id(key)}. It is not shown again.")
        print(key)

    def list_keys(self, table: str | None) -> None:
        for key in self._keys(table).all():
            print(f"{key.id}  {key.created}  {key.name}  {key.role}  {key.holder}".rstrip())

    def revoke_key(self, which: str, table: str | None) -> None:
        for key in self._keys(table).revoke(which):
            print(f"Revoked {key.id} ({key.name}). Other keys with that name can still see its jobs.")

    def show_webhook_secret(self, name: str) -> None:
        secrets = self._account.client("secretsmanager")
        try:
            stored = secrets.get_secret_value(SecretId=webhook_secret_name(self.config.stage, name))["SecretString"]
        except secrets.exceptions.ResourceNotFoundException:
            raise UsageError("unknown_webhook", f"No [webhooks.{name}] has been deployed to this stage.") from None
        for secret in stored.split():
            print(WEBHOOK_SECRET_PREFIX + secret.removeprefix(WEBHOOK_SECRET_PREFIX))

    def redrive(self) -> None:
        for name, url in self._deployed().queues.items():
            moved = redrive(self._account.client("sqs"), url)
            print(f"{name}: {moved} messages moved back from its dead-letter queue")

    def _deploy_stack(self) -> None:
        account = self._account
        try:
            cdk(account.region, "deploy", "--app", str(self._assembly), "--require-approval", "never")
        except DeployError:
            if advice := memory_cap.refusal_of(account, account.stack_name, self.config.lambda_memory_mb):
                raise DeployError("step_failed", f"{advice} Then deploy again; pushed images are reused.") from None
            raise

    def _keys(self, table: str | None) -> Keys:
        return Keys(self._account.client("dynamodb"), table or self._deployed().outputs["Table"])

    def _deployed(self) -> DeployedStack:
        if self._account.deployed is None:
            raise UsageError(
                "not_deployed",
                f"There is no stack {self._account.stack_name} in this account and region. Check `stage` and `region`.",
            )
        return self._account.deployed

    def _runpod_key(self) -> str:
        key = os.environ.get(KEY_VARIABLE, "").strip() or self._account.stored_runpod_key()
        if not key and sys.stdin.isatty():
            key = getpass.getpass("RunPod API key: ").strip()
        if not key:
            raise UsageError("no_runpod_key", f"Give the RunPod API key in {KEY_VARIABLE}. Later deploys remember it.")
        if not (key.isascii() and key.isprintable()):
            raise UsageError("no_runpod_key", "The RunPod key contains invalid characters. Copy it again.")
        return key

    def _local_and_aws_faults(self) -> list[str]:
        faults = [*checks.mutable_image_tags(self.config), *checks.unnamed_kms_key(self._account, self.config)]
        if npx() is None:
            faults.append("CDK's command line needs npx, which comes with npm. Install npm.")
        if deployed := self._account.deployed:
            faults += checks.moved_bucket(deployed, self.config)
            faults += checks.removed_busy_models(self._account, deployed, self.config)
        return faults

    def _synthesise(self, images: Images) -> list[str]:
        """Returns a message for each bucket or table that the new template would replace."""
        from infra.app import synthesise  # It starts Node, which takes seconds.

        bucket_exists = self._uses_existing_bucket()
        say("Building the Lambdas' bundle and the stack...")
        shutil.rmtree(self._assembly, ignore_errors=True)
        code = build_bundle(self.folder)
        template = synthesise(self.config, code, images.by_model, self._assembly, bucket_exists=bucket_exists)
        deployed = self._account.deployed
        return list(checks.replaced_stores(deployed, json.loads(template.read_text())["Resources"])) if deployed else []

    def _uses_existing_bucket(self) -> bool:
        """Whether the documents bucket exists outside the stack, for example because `make destroy` kept it."""
        account, name = self._account, self.config.documents_bucket
        if name is None or (account.deployed and account.deployed.owns_documents_bucket):
            return False
        region = account.bucket_region(name)
        if region not in (None, account.region):
            raise UsageError("invalid_config", f"The bucket {name} is in {region}, and must be in {account.region}.")
        return region is not None

    def _print_next_steps(self, deployed: DeployedStack) -> None:
        outputs, region = deployed.outputs, self._account.region
        dashboard = (
            f"https://{region}.console.aws.amazon.com/cloudwatch/home#dashboards/dashboard/{outputs['Dashboard']}"
        )
        print(
            f"Deployed.\n  API        {outputs['ApiUrl']}\n  Inbox      s3://{outputs['DocumentsBucket']}/inbox/\n"
            f"  Dashboard  {dashboard}\n\nCreate the first API key, and send a test page through:\n"
            f"  export PAGEFLEET_API={outputs['ApiUrl']}\n"
            f"  export PAGEFLEET_API_KEY=$(make -s key CONFIG={shlex.quote(str(self.config_path))})\n"
            "  .venv/bin/pagefleet doctor"
        )
        if "MistralUrl" in outputs:
            print(f"\nMistral's OCR API is at {outputs['MistralUrl'].rstrip('/')}")
        for webhook in self.config.webhooks:
            print(f"\nThe receiver of {webhook} needs its secret: make -s webhook-secret ARGS={webhook}")
        if self.config.alarm_email:
            print(f"\nAlarms reach {self.config.alarm_email} once the email from AWS is confirmed.")


def _stop_if_any(faults: list[str]) -> None:
    if faults:
        raise UsageError("checks_failed", "\n- ".join(["Nothing was changed, because:", *faults]))
