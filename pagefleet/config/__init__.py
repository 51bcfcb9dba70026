"""`pagefleet.toml`: the models, their fleets, the limits and the integrations."""

from pagefleet.config.integrations import DEFAULT_KEY_NAME
from pagefleet.config.loading import load_config, parse_config
from pagefleet.config.models import LONGEST_PAGE_SECONDS, NAME_PATTERN, FleetConfig, ModelConfig
from pagefleet.config.root import Config, Limits

__all__ = [
    "DEFAULT_KEY_NAME",
    "LONGEST_PAGE_SECONDS",
    "NAME_PATTERN",
    "Config",
    "FleetConfig",
    "Limits",
    "ModelConfig",
    "load_config",
    "parse_config",
]
