"""The list of files on which epsilon rests, in docs/explanation/guarantees.md, is true to the tree."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SECTION = (ROOT / "docs/explanation/guarantees.md").read_text().split("## The trusted base")[1].split("\n## ")[0]
LISTED = {
    ROOT / folder / name
    for folder, names in re.findall(r"^\| `([\w/]+)` \| (.*?) \|", SECTION, re.MULTILINE)
    for name in re.findall(r"`(.*?)`", names)
}
PACKAGES = ROOT / "core/hedgerow_core", ROOT / "registry/hedgerow"  # only some of their own files are in the base
HARMLESS = {"__init__.py", "wording.py", "rehearsal.py"}


def imports(file):
    nodes = ast.walk(ast.parse(file.read_text()))
    return {f"{node.module}.{each.name}" for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names}


def test_the_list_has_every_file_of_its_folders_and_their_size():
    folders = {file.parent for file in LISTED} - set(PACKAGES)
    present = {file for folder in folders for file in folder.rglob("*.py") if file.name not in HARMLESS}
    assert len(folders) == 5 and present == {file for file in LISTED if file.parent in folders}
    stated = int(re.search(r"about ([\d,]+) lines", SECTION)[1].replace(",", ""))
    assert sum(len(file.read_text().splitlines()) for file in LISTED) == pytest.approx(stated, rel=0.1)


def test_the_base_uses_no_other_plugin_code_than_the_kernels_helpers():
    helpers = r"clipping|mechanisms|kernels\.(arrays|jit|lookup|prefetch|threads|vectors)"
    used = {name for file in LISTED for name in imports(file) if name.startswith("hedgerow_plugins")}
    assert used and not [name for name in used if not re.match(rf"hedgerow_plugins\.({helpers})\b", name)]


def test_only_the_base_opens_a_gate_or_adds_noise_to_private_rows():
    """The audit and the kit do so too, on rows that they make up."""
    sources = [file for package in ("core", "plugins", "registry") for file in (ROOT / package).rglob("*.py")]
    callers = {
        file for file in sources if re.search(r"(?<!class )\b(Gate|Curator)\(|mechanism\.noise\(", file.read_text())
    }
    assert callers and {file for file in callers if not {"audit", "kit"} & {*file.relative_to(ROOT).parts}} <= LISTED
