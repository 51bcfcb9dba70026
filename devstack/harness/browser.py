"""Headless Chromium, with no network beyond loopback."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
_QUIET = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]


@contextmanager
def browser_page(width: int = 1280, height: int = 800, *, loopback: bool = False) -> Iterator[Page]:
    flags = [*_QUIET, "--host-resolver-rules=MAP * ~NOTFOUND" + ", EXCLUDE 127.0.0.1" * loopback]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=flags) as browser:
        yield browser.new_context(viewport={"width": width, "height": height}, offline=not loopback).new_page()
