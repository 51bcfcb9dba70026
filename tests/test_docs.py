"""The manual agrees with the product. tests/stack/test_examples.py runs its commands and programs."""

import re
import shutil
import subprocess
import tomllib

import pytest

from devstack.samples.files import CHECKOUT
from pagefleet import __all__ as public_names
from pagefleet.config import parse_config
from tests.compatibility.surface import surface
from tests.support.docs import PAGES, examples

MANUAL = "\n".join(page.read_text() for page in PAGES)
OFFERED = surface()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()


@pytest.mark.parametrize("example", [one for found in examples("toml").values() for one in found])
def test_its_configurations_are_accepted(example):
    assert parse_config(tomllib.loads(example)) != parse_config({})


def test_its_make_targets_are_the_makefiles():
    rules = re.findall(r"^([a-z][a-z -]*):(?!=)", (CHECKOUT / "Makefile").read_text(), re.MULTILINE)
    named = re.findall(r"(?:`|^|\(|\.\.\. )make (?:-s )?([a-z-]+)", MANUAL, re.MULTILINE)
    assert set(named) == set(" ".join(rules).split()) - {"node"}


def test_it_names_every_command_flag_key_and_public_name():
    def names(schema):
        for name, inner in schema.get("properties", {}).items():
            yield from (name, *names(inner))

    config = OFFERED["config.schema.json"]
    keys = [name for table in (config, *config["$defs"].values()) for name in table["properties"]]
    flags = [name for name in names(OFFERED["commands.json"]) if name.startswith("--")]
    commands = [f"pagefleet {name}" for name in OFFERED["commands.json"]["properties"] if not name.startswith("-")]
    wanted = {*keys, *flags, *commands, *public_names}
    assert {name for name in wanted if not re.search(rf"(?<![\w-]){name}\b", MANUAL)} == set()


def test_it_names_every_reason_code():
    folders = (CHECKOUT / name for name in ("pagefleet", "lambdas", "handler"))
    source = "".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    codes = set(re.findall(r'(?:Reason\(\s*code=|(?:Document|Page|Server|Api|Pagefleet)Error\(\s*)"(\w+)"', source))
    assert len(codes) > 50
    assert {code for code in codes if f"`{code}`" not in MANUAL} == set()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflows_pass_actionlint():
    workflows = sorted(CHECKOUT.glob(".github/workflows/*.yml"))
    done = subprocess.run(["actionlint", *workflows], cwd=CHECKOUT, capture_output=True, text=True)
    assert (len(workflows), done.returncode, done.stdout) == (2, 0, "")
