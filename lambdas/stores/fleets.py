"""What is known of each model's fleet: dispatch's state, how pages have ended, and what workers report."""

import json
import time

from lambdas.scaling.circuit_breaker import FAILING_RUN
from lambdas.scaling.state import FleetRecord, FleetSignals, FleetState, Refusal, WorkerReport
from lambdas.stores.table import Item, Table
from pagefleet.cloud.names import ITEM_VERSION
from pagefleet.config import ModelConfig

_REPORT_KEPT_SECONDS = 6 * 3600
# A busy fleet's results say the same many times a second. An instance writes it down this often.
_RESULTS_EVERY_SECONDS, _REPORT_EVERY_SECONDS = 1, 5


def _key(model: str, part: str = "fleet") -> Item:
    return {"pk": f"fleet#{model}", "sk": part}


class Fleets:
    """Each writer has attributes of its own, so none needs another's lease."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._results_noted: dict[tuple[str, bool], float] = {}
        self._reported_at: dict[tuple[str, str], float] = {}
        self._unreported: dict[tuple[str, str], WorkerReport] = {}
        self._context_lengths: dict[str, tuple[int, float]] = {}

    def get(self, model: str) -> FleetRecord:
        item = self._table.get(_key(model)) or {}
        signals: Item = {
            name: item[name]
            for name in ("failed_at", "failure_code", "read_at", "reported_at", "resumed_at", "interactive_at")
            if name in item
        }
        if "refusal" in item:
            signals["refusal"] = Refusal.model_validate_json(item["refusal"])
        return FleetRecord(
            FleetState.model_validate_json(item.get("state", "{}")),
            FleetSignals(failing=frozenset(item.get("failing", ())), **signals),
            item.get("context_length"),
            item.get("context_length_config"),
        )

    def save_state(self, model: str, state: FleetState) -> None:
        self._set(model, "#state = :state", state=state.model_dump_json(exclude_defaults=True))

    def report_context_length(self, name: str, model: ModelConfig, tokens: int) -> None:
        known, at = self._context_lengths.get(name, (0, 0))
        if tokens == known and time.time() - at < _REPORT_EVERY_SECONDS:
            return
        self._set(
            name, "#context_length = :tokens, #context_length_config = :config", tokens=tokens, config=model.config_id
        )
        self._context_lengths[name] = tokens, time.time()

    def note_results(self, model: str, *, any_read: bool) -> None:
        if time.time() - self._results_noted.get((model, any_read), 0) < _RESULTS_EVERY_SECONDS:
            return
        self._set(
            model, "#reported_at = :now" + (", #read_at = :now REMOVE #failing" if any_read else ""), now=time.time()
        )
        self._results_noted[model, any_read] = time.time()

    def note_refusal(self, model: str, refusal: Refusal) -> None:
        self._set(model, "#refusal = :refusal", refusal=refusal.model_dump_json())

    def note_interactive_work(self, model: str) -> None:
        self._set(model, "#interactive_at = :now", now=time.time())

    def note_resumed(self, model: str) -> None:
        self._set(model, "#resumed_at = :now REMOVE #failing", now=time.time())

    def note_failure(self, model: str, culprit: str, code: str) -> bool:
        """Each culprit counts once. Returns whether the run of failures is long enough to pause the model."""
        self._results_noted.pop((model, True), None)  # The next page that is read must end the run.
        item = self._set(model, "#failed_at = :now, #failure_code = :code", now=time.time(), code=code)
        if len(item.get("failing", ())) < FAILING_RUN:
            item = self._table.update(_key(model), "ADD #failing :culprit", culprit={culprit}) or {}
        return len(item["failing"]) >= FAILING_RUN

    def add_report(self, model: str, report: WorkerReport) -> None:
        """One that closely follows the worker's last is kept back, and added to its next."""
        if kept := self._unreported.pop(key := (model, report.id), None):
            report.pages, report.seconds = report.pages + kept.pages, report.seconds + kept.seconds
        if report.result_at - self._reported_at.get(key, 0) < _REPORT_EVERY_SECONDS:
            self._unreported[key] = report
            return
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
        self._reported_at[key] = report.result_at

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
