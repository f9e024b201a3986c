"""The manual against the code."""

import re
from pathlib import Path

import pytest

from sandbox.cli.config import spell
from sandbox.cli.main import COMMANDS, cli
from sandbox.config.layers import flatten
from sandbox.config.schema import Config

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def section(page, heading):
    return (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n#")[0]


def first_column(text):
    return " ".join(re.findall(r"(?m)^\| (.*?) \|", text))


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(r"(?m)^\| `(\S+)` \| `(.*?)` \|", section("configuration.md", "Settings"))
    assert rows == [(key, spell(value)) for key, value in flatten(Config()).items()]


def test_every_command_and_option_is_listed():
    commands = re.findall(r"`sandbox ([a-z-]+)", first_column(section("commands.md", "Commands")))
    assert set(commands) == set(COMMANDS)
    options = re.findall(r"`(--[a-z-]+)", first_column(section("commands.md", "Options")))
    assert {*options, "--version"} == {param.opts[0] for param in cli.params}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", text):
        linked = (page.parent / target).read_text()
        headings = re.findall(r"(?m)^#+ (.*)", linked.lower())
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings
        ]
    tests = "".join(path.read_text() for path in ROOT.glob("tests/*/*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
