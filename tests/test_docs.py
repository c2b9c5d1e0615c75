"""The examples in the docs run, page by page, in an empty folder."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from hedgerow.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def runs(language, title, text):
    return title or language == "python" or (language == "console" and "$ hedgerow " in text)


def run_command(line, capsys):
    command, _, target = line.partition(" > ")
    capsys.readouterr()
    status = main(shlex.split(command, comments=True)[2:])
    output = capsys.readouterr()
    assert status == line.endswith("# exits 1"), f"{line}\n{output.err}"
    if target:
        Path(shlex.split(target, comments=True)[0]).write_text(output.out)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(runs(*block) for block in BLOCK.findall(page.read_text()))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "console":
            for line in re.findall(r"^\$ hedgerow .*", text.replace("\\\n", " "), re.MULTILINE):
                run_command(line, capsys)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if page.name not in readme] == []


def test_the_api_reference_follows_the_docstrings():
    script = runpy.run_path(ROOT / "docs" / "api.py")
    for name, contents in script["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == script["page"](*contents), "run python docs/api.py"
