"""The manual agrees with the product. tests/stack/test_examples.py runs its commands and programs."""

import re
import shutil
import subprocess
import tomllib

import pytest

from devstack.samples.files import CHECKOUT
from pagefleet import __all__ as public_names
from pagefleet.config import parse_config
from pagefleet.schemas.reasons import registry
from tests.compatibility.reason_codes_page import reason_codes_page
from tests.compatibility.surface import surface
from tests.support.docs import PAGES, examples

MANUAL = "\n".join(page.read_text() for page in PAGES)
SURFACE = surface()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]+`", "", page.read_text())):
        yield (page.parent / path if path else page).resolve(), anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(CHECKOUT).as_posix())
def test_each_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} - {target for target, _ in links(PAGES[0])} == set()


@pytest.mark.parametrize("example", [one for found in examples("toml").values() for one in found])
def test_each_example_configuration_is_accepted(example):
    assert parse_config(tomllib.loads(example)) != parse_config({})


def test_the_manual_names_exactly_the_makefiles_targets():
    rules = re.findall(r"^([a-z][a-z -]*):(?!=)", (CHECKOUT / "Makefile").read_text(), re.MULTILINE)
    named = re.findall(r"(?:`|^|\(|\.\.\. )make (?:-s )?([a-z-]+)", MANUAL, re.MULTILINE)
    assert set(named) == set(" ".join(rules).split()) - {"node"}


def test_the_manual_names_every_command_flag_key_and_public_name():
    def names(schema):
        for name, inner in schema.get("properties", {}).items():
            yield from (name, *names(inner))

    config = SURFACE["config.schema.json"]
    keys = [name for table in (config, *config["$defs"].values()) for name in table["properties"]]
    flags = [name for name in names(SURFACE["commands.json"]) if name.startswith("--")]
    commands = [f"pagefleet {name}" for name in SURFACE["commands.json"]["properties"] if not name.startswith("-")]
    wanted = {*keys, *flags, *commands, *public_names}
    assert {name for name in wanted if not re.search(rf"(?<![\w-]){name}\b", MANUAL)} == set()


def test_the_page_of_reason_codes_equals_the_registry():
    page = (CHECKOUT / "docs/reason-codes.md").read_text()
    assert page == reason_codes_page(), "Run make schemas."
    assert re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE) == list(registry())


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflows_pass_actionlint():
    workflows = sorted(CHECKOUT.glob(".github/workflows/*.yml"))
    done = subprocess.run(["actionlint", *workflows], cwd=CHECKOUT, capture_output=True, text=True)
    assert (len(workflows), done.returncode, done.stdout) == (2, 0, "")
