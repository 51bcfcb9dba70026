"""The manual's pages and their examples."""

import re

from devstack.samples.files import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def examples(language):
    fence = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return {page.name: found for page in PAGES if (found := fence.findall(page.read_text()))}
