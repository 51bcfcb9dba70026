"""What is known of each model's fleet: why its pages wait, and the window that its workers serve."""

from lambdas.stores.table import ITEM_VERSION, Item, Table
from pagefleet.config import ModelConfig
from pagefleet.results import Reason


def _key(model: str) -> Item:
    return {"pk": f"fleet#{model}", "sk": "fleet"}


class Fleets:
    def __init__(self, table: Table) -> None:
        self._table = table

    def trouble(self, model: str) -> Reason | None:
        message = (self._table.get(_key(model)) or {}).get("trouble")
        return Reason(code="fleet_trouble", message=message) if message else None

    def set_trouble(self, model: str, message: str | None) -> None:
        expression = "SET #trouble = :trouble, #version = :version"
        self._table.update(_key(model), expression, trouble=message, version=ITEM_VERSION)

    def served_window(self, name: str, model: ModelConfig) -> int | None:
        item = self._table.get(_key(name)) or {}
        return item.get("window") if item.get("window_config") == model.config_id else None

    def report_window(self, name: str, model: ModelConfig, window: int) -> None:
        self._table.update(
            _key(name),
            "SET #window = :window, #window_config = :config, #version = :version",
            window=window,
            config=model.config_id,
            version=ITEM_VERSION,
        )
