"""What holds for every page of the docs: its links lead somewhere, and its options exist."""

import re
import shlex
from pathlib import Path

import click
import pytest

from firmon.monitor.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    """The words after `firmon`, in the shell examples and in the text."""
    blocks = CODE_BLOCK.findall(page.read_text(encoding="utf-8"))
    script = "".join(code for language, code in blocks if language == "sh").replace("\\\n", "")
    lines = re.findall(r"^firmon (.*)", script, re.MULTILINE) + re.findall(r"`firmon ([^`]*)`", prose(page))
    return [shlex.split(line, comments=True) for line in lines]


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in prose(PAGES[0])] == []


@each_page
def test_every_command_and_its_options_exist(page):
    context = click.Context(main)
    for words in commands(page):
        command = main
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            name, *words = words
            command = command.get_command(context, name)
            assert command, name
        known = {flag for each in command.get_params(context) for flag in each.opts + each.secondary_opts}
        assert {word for word in words if re.match("--?[a-z]", word)} <= known
