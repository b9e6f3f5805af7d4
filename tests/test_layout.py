"""Imports run one way between the folders, and the docs match the code."""

import ast
import re
from pathlib import Path

import pytest

from docs import reference

ROOT = Path(__file__).parents[1]
# A folder may import only those on the lines above its own.
LAYERS = [
    {"core"},
    {"io", "mixture"},
    {"tracks", "simulate"},
    {"networks", "report"},
    {"enhance", "call", "train", "evaluate"},
    {"diff"},
    {"cli"},
]
FOLDERS = {path.parent.name for path in ROOT.glob("hicsr_plugin/*/__init__.py")}


def imports(folder):
    """Return the dotted name of everything that a folder imports, at any depth in its files."""
    return {
        f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for path in (ROOT / "hicsr_plugin" / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


@pytest.mark.parametrize("folder", sorted(FOLDERS))
def test_a_folder_imports_only_those_beneath_it(folder):
    (height,) = [number for number, layer in enumerate(LAYERS) if folder in layer]
    used = {name.split(".")[1] for name in imports(folder) if name.startswith("hicsr_plugin.")}
    assert used & FOLDERS <= {folder}.union(*LAYERS[:height])
    assert not any(name.startswith(("tools", "benchmarks")) for name in imports(folder))


def test_only_the_networks_and_training_import_keras():
    libraries = ("keras", "tensorflow", "jax")
    users = {one for one in FOLDERS if any(name.startswith(libraries) for name in imports(one))}
    assert users == {"networks", "train"}


def test_the_tests_mirror_the_package():
    assert {path.parent.name for path in ROOT.glob("tests/*/test_*.py")} == FOLDERS | {"tools"}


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
