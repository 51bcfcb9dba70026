"""`pagefleet ocr`: read every file, on this machine or at a deployment."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from pagefleet.cli.terminal import Terminal
from pagefleet.config import load_config
from pagefleet.run.files import read_files
from pagefleet.run.inputs import find_inputs
from pagefleet.run.local import open_local
from pagefleet.run.remote import open_remote
from pagefleet.schemas.options import Options


@dataclass(frozen=True)
class Request:
    paths: list[Path]
    out: Path
    options: Options
    server: str | None
    api: str | None
    config: Path | None
    timeout: int


def run(request: Request, as_json: bool) -> int:
    return asyncio.run(_run(request, Terminal(as_json)))


async def _run(request: Request, terminal: Terminal) -> int:
    files = find_inputs(request.paths, request.out)
    async with (
        open_local(load_config(request.config), request.options, request.server, terminal)
        if request.api is None
        else open_remote(request.api, request.options, request.timeout, terminal)
    ) as backend:
        with terminal.progress(len(files)):
            force, metadata = request.options.reuse is False, request.options.metadata
            await read_files(files, backend, request.out, terminal, force=force, metadata=metadata)
    return terminal.close(request.out)
