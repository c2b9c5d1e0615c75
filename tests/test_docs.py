"""The examples in the docs run, page by page, in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest

import hedgerow_core
from hedgerow.cli import main
from hedgerow_core import hooks, traits
from hedgerow_plugins import parts

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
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
    ids=lambda page: page.relative_to(ROOT).as_posix(),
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_index_and_the_menu_list_every_page():
    pages = [page.relative_to(DOCS).as_posix() for page in PAGES[2:] if page.name != "index.md"]
    for listing in (DOCS / "index.md", ROOT / "mkdocs.yml"):
        assert [page for page in pages if page not in listing.read_text()] == []


def test_one_page_has_a_plugin_authors_whole_vocabulary():
    records = [each for name, each in vars(traits).items() if name[0] != "_" and hasattr(each, "__match_args__")]
    names = [*hedgerow_core.__all__, *parts.__all__, *(name for name in vars(hooks) if name.startswith("hedgerow_"))]
    names += [name for record in records if record.__module__ == traits.__name__ for name in record.__match_args__]
    page = (DOCS / "reference" / "plugins.md").read_text()
    assert "keeps_monotone" in names and [name for name in names if f"`{name}`" not in page] == []


def test_the_source_points_only_to_pages_that_exist():
    folders = "core", "plugins", "registry", "benchmarks", "examples"
    texts = (file.read_text() for folder in folders for file in (ROOT / folder).rglob("*.py"))
    named = {path for text in texts for path in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named and [path for path in named if not (ROOT / path).exists()] == []
