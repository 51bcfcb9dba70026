"""The settings of a model's RunPod endpoint."""

from pagefleet.config import Config
from pagefleet.config.server_keys import KEY_VARIABLE
from pagefleet.config.worker import WorkerConfig
from pagefleet.schemas.worker import (
    BOOT_LIMIT_SECONDS,
    BOOT_LIMIT_VARIABLE,
    CACHE_VARIABLE,
    IMAGE_VARIABLE,
    WORKER_CONFIG_VARIABLE,
    Deadlines,
)

_LEAST_CUDA = "13.0"  # What vLLM 0.20 and later are built for.
_DISK_GB = 30  # The image unpacks to about 20.
_CACHE_FOLDER = "/runpod-volume/pagefleet"  # RunPod mounts a network volume at /runpod-volume.
_QUEUE_DELAY_SECONDS = 1


def endpoint_settings(config: Config, name: str, image: str) -> dict[str, object]:
    """The request body for RunPod's REST API v2."""
    model = config.model_named(name)
    fleet = model.fleet
    excluded = {"excludedTypes": fleet.excluded_gpus} if fleet.excluded_gpus else {}
    workers = {"min": 0, "max": fleet.max_workers}
    scaling: dict[str, object] = {"type": "REQUEST_COUNT", "requestCount": fleet.jobs_per_worker}
    if fleet.idle_seconds:  # RunPod allows no idle timeout with REQUEST_COUNT.
        workers["idleTimeout"] = fleet.idle_seconds
        scaling = {"type": "QUEUE_DELAY", "queueDelay": _QUEUE_DELAY_SECONDS}
    secret = f"{{{{ RUNPOD_SECRET_{model.api_key_env} }}}}"  # RunPod puts in the value, so no template holds it.
    return {
        # Other stages' deploys read max_workers from the name. In `env`, changing it would replace the workers.
        "name": f"pagefleet-{config.stage}-{name}-max{fleet.max_workers}",
        "type": "QUEUE",
        "image": image,
        "registry": model.registry,
        "disk": _DISK_GB,
        "gpu": {"pools": fleet.gpus, "minCudaVersion": _LEAST_CUDA, **excluded},
        "dataCenterIds": fleet.data_centers,
        # An empty list detaches a volume, where a missing one would leave it.
        "mounts": {"network": [{"volumeId": fleet.network_volume}] if fleet.network_volume else []},
        "flashboot": "FLASHBOOT",
        "workers": workers,
        "scaling": scaling,
        "timeout": Deadlines(model.page_seconds).execution * 1000,
        "env": {
            WORKER_CONFIG_VARIABLE: WorkerConfig.of(config, name).model_dump_json(exclude_defaults=True),
            BOOT_LIMIT_VARIABLE: str(BOOT_LIMIT_SECONDS),
            IMAGE_VARIABLE: image,
            **({CACHE_VARIABLE: _CACHE_FOLDER} if fleet.network_volume else {}),
            **({KEY_VARIABLE: secret} if model.server and model.api_key_env else {}),
        },
    }
