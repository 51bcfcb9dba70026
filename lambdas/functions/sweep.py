"""The sweep function, which runs every minute."""

from lambdas.pipeline.sweep.run import sweep
from lambdas.services import services


def handler(_event: object, _context: object) -> None:
    sweep(services())
