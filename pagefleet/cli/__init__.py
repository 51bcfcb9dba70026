"""The `pagefleet` command.

`app`, `jobs`, `batch` and `flags` declare the commands. So that `--help` is fast, they import pydantic, httpx and the
rest of pagefleet only inside the command that runs.
"""
