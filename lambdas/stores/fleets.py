"""What is known of each model's fleet: dispatch's state, how pages have ended, and what workers report."""

import json
import time

from lambdas.scaling.circuit_breaker import FAILING_RUN
from lambdas.scaling.state import FleetRecord, FleetSignals, FleetState, WorkerReport
from lambdas.stores.table import Item, Table
from pagefleet.cloud.names import ITEM_VERSION
from pagefleet.config import ModelConfig

_REPORT_KEPT_SECONDS = 6 * 3600


def _key(model: str, part: str = "fleet") -> Item:
    return {"pk": f"fleet#{model}", "sk": part}


class Fleets:
    """Each writer has attributes of its own, so none needs another's lease."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def get(self, model: str) -> FleetRecord:
        item = self._table.get(_key(model)) or {}
        signals = {
            name: item[name]
            for name in ("failed_at", "failure_code", "read_at", "reported_at", "resumed_at", "interactive_at")
            if name in item
        }
        return FleetRecord(
            FleetState.model_validate_json(item.get("state", "{}")),
            FleetSignals(failing=frozenset(item.get("failing", ())), **signals),
            item.get("context_length"),
            item.get("context_length_config"),
        )

    def save_state(self, model: str, state: FleetState) -> None:
        self._set(model, "#state = :state", state=state.model_dump_json(exclude_defaults=True))

    def report_context_length(self, name: str, model: ModelConfig, tokens: int) -> None:
        self._set(
            name, "#context_length = :tokens, #context_length_config = :config", tokens=tokens, config=model.config_id
        )

    def note_results(self, model: str, *, any_read: bool) -> None:
        self._set(
            model, "#reported_at = :now" + (", #read_at = :now REMOVE #failing" if any_read else ""), now=time.time()
        )

    def note_interactive_work(self, model: str) -> None:
        self._set(model, "#interactive_at = :now", now=time.time())

    def note_resumed(self, model: str) -> None:
        self._set(model, "#resumed_at = :now REMOVE #failing", now=time.time())

    def note_failure(self, model: str, culprit: str, code: str) -> bool:
        """Each culprit counts once. Returns whether the run of failures is long enough to pause the model."""
        item = self._set(model, "#failed_at = :now, #failure_code = :code", now=time.time(), code=code)
        if len(item.get("failing", ())) < FAILING_RUN:
            item = self._table.update(_key(model), "ADD #failing :culprit", culprit={culprit}) or {}
        return len(item["failing"]) >= FAILING_RUN

    def add_report(self, model: str, report: WorkerReport) -> None:
        self._table.update(
            _key(model, f"worker#{report.id}"),
            "SET #version = :version, #result_at = :at, #boot_seconds = :boot, #load = :load, #expires_at = :expiry "
            "ADD #pages :pages, #seconds :seconds",
            "attribute_not_exists(#result_at) OR #result_at <= :at",
            version=ITEM_VERSION,
            at=report.result_at,
            boot=report.boot_seconds,
            load=json.dumps(report.load),
            expiry=int(time.time()) + _REPORT_KEPT_SECONDS,
            pages=report.pages,
            seconds=report.seconds,
        )

    def reports(self, model: str) -> list[WorkerReport]:
        values = {":fleet": _key(model)["pk"], ":worker": "worker#"}
        return [
            WorkerReport.model_validate({**item, "id": item["sk"].partition("#")[2], "load": json.loads(item["load"])})
            for item in self._table.query("pk = :fleet AND begins_with(sk, :worker)", values, ConsistentRead=True)
            if item["expires_at"] > time.time()
        ]

    def _set(self, model: str, changes: str, **values: object) -> Item:
        expression = f"SET #version = :version, {changes}"
        return self._table.update(_key(model), expression, None, version=ITEM_VERSION, **values) or {}
