"""The API calls that the command line needs beyond the public client: models and fleets."""

import uuid
from pathlib import Path
from urllib.parse import quote

from pagefleet.client import Client
from pagefleet.errors import UsageError
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.fleets import FleetList, FleetView
from pagefleet.schemas.jobs import JobRequest, JobView, ModelList, ModelView
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import DocumentResult
from pagefleet.schemas.validation import suggest


class Operator(Client):
    @property
    def url(self) -> str:
        return self._transport.shown_url

    def create_job(self, name: str, options: Options) -> JobView:
        """The first half of `submit`, so that the job's id can be noted before anything is paid for."""
        request = JobRequest.parse({"filename": name, "options": options}, code="invalid_options", origin="Wrong name")
        return self._transport.call(JobView, "POST", "/v1/jobs", request, uuid.uuid4().hex)

    def upload(self, job: JobView, path: Path) -> None:
        if job.upload:
            self._transport.upload(job.upload, path)

    def save(self, presigned_url: str, path: Path) -> None:
        self._transport.download(presigned_url, path)

    def fetch(self, job: str, folder: Path) -> list[Path]:
        """Saves the job's files over whatever the folder has."""
        return self._fetch(job, folder)

    def spooled_result(self, job: JobView, pages: PageSpool) -> DocumentResult:
        return self._load(job, pages)

    def model(self, name: str | None) -> ModelView:
        """The named model, or the deployment's default if there is no name."""
        models = {model.id: model for model in self._transport.call(ModelList, "GET", "/v1/models").data}
        name = name or next(model.id for model in models.values() if model.default)
        if name not in models:
            raise UsageError("unknown_model", f"The deployment has no model {name!r}; {suggest(name, list(models))}")
        return models[name]

    def fleets(self) -> list[FleetView]:
        return self._transport.call(FleetList, "GET", "/v1/fleets").fleets

    def resume_fleet(self, model: str) -> FleetView:
        return self._transport.call(FleetView, "POST", f"/v1/fleets/{quote(model, safe='')}/resume")
