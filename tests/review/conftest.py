from contextlib import closing, contextmanager
from functools import cache
from types import SimpleNamespace

import httpx
import pytest

from devstack.harness.commands import eventually
from devstack.samples.doubtful import ruling, store
from pagefleet.documents import sandboxed
from pagefleet.review.archive import Choices
from pagefleet.review.folder import FolderArchive
from pagefleet.review.routes import KEY_HEADER
from pagefleet.review.serving import serving

sample = cache(ruling)


@pytest.fixture(autouse=True, scope="module")
def new_sandbox():
    """One that a simulated deployment started has lost its temporary folder, which rendering an image needs."""
    sandboxed._opener.end()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def results(tmp_path):
    """The queue is ruling.tif's pages 4, 3 and 1, page 2 of the other file, and then ruling.tif's page 2."""
    scan, pages = sample()
    (tmp_path / "scan.tif").write_bytes(scan)
    store(tmp_path / "results", "ruling.tif", tmp_path / "scan.tif", pages)
    store(
        tmp_path / "results", "1887/Zürich <b>.tif", tmp_path / "scan.tif", [pages[1].model_copy(update={"risk": 0.1})]
    )
    return tmp_path / "results"


@contextmanager
def serve(archive, port=0):
    """The app, once it has looked at every document."""
    with closing(archive), serving(archive, port, "first reviewer") as address:
        base, _, key = address.partition("/?key=")
        with httpx.Client(base_url=f"{base}/api/", headers={KEY_HEADER: key}, trust_env=False, timeout=120) as http:
            eventually(lambda: not http.get("progress").json()["indexing"]["isFirstPass"])
            yield SimpleNamespace(address=address, base=base, http=http, archive=archive)


@pytest.fixture
def app(results):
    with serve(FolderArchive(results, Choices())) as app:
        yield app


def queued(app, **query):
    return [(row["name"], row["page"]) for row in app.http.get("queue", params=query).json()["rows"]]
