"""Data flows one way between the packages, and the docs match the code."""

import ast
import re
from pathlib import Path

import pytest

from docs import reference

ROOT = Path(__file__).parents[1]
MAY_USE = {
    "maps": set(),
    "mixture": set(),
    "tracks": {"maps"},
    "evaluate": {"maps"},
    "enhance": {"maps", "evaluate"},
    "call": {"maps", "mixture"},
    "report": {"evaluate"},
    "workflows": {"maps", "mixture", "tracks", "evaluate", "enhance", "call", "report"},
}


@pytest.mark.parametrize("package", MAY_USE)
def test_a_package_imports_only_those_beneath_it(package):
    used = {
        node.module.split(".")[1]
        for path in (ROOT / "hicsr_plugin" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("hicsr_plugin.")
    }
    assert used & {*MAY_USE, "cli"} - {package} == MAY_USE[package]


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == "\n".join(reference.lines()) + "\n"


def test_every_link_in_the_docs_leads_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.is_file(), (page.name, name)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in slugs, (page.name, name, anchor)
