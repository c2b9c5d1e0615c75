"""A new plugin package, from templates."""

import re
from importlib import resources, util
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from hedgerow.discovery.registry import installed
from hedgerow.discovery.spelling import suggestion
from hedgerow.files.documents import PathLike
from hedgerow_core import HedgerowError

# Where a spec names a plugin of each kind. A statistic's package has questions that ask it.
PLACES = {
    "target": ("data", "target_type"),
    "score": ("conformal", "score"),
    "calibrator": ("conformal", "calibrator"),
    "questions": ("model", "questions"),
    "schedule": ("model", "learning_rate"),
    "finder": ("data", "finder"),
    "learner": ("model", "use"),
    "grower": ("model", "grower"),
    "loss": ("model", "loss"),
    "statistic": ("model", "questions"),
    "mechanism": ("privacy", "mechanism"),
    "backend": ("backend", "use"),
}


def scaffold(kind: str, name: str, folder: PathLike | None = None) -> Path:
    """Write an installable package with a working plugin and its test, by default into `hedgerow-NAME`."""
    module = f"hedgerow_{name.replace('-', '_')}"
    _check(kind, name, module)
    package = module.replace("_", "-")
    target = Path(folder or package)
    if target.exists():
        raise HedgerowError(f"{target} exists already; choose another name or folder")
    section, key = PLACES[kind]
    words = {
        "kind": kind,
        "name": name,
        "module": module,
        "package": package,
        "usage": f'[{section}]\n{key} = "{name}"',
    }
    words["cls"] = re.sub("[-_]", "", f"{name}_{kind}".title())
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{module}.py": f"{kind}.py",
        f"test_{module}.py": "test.py",
    }
    templates = resources.files(__package__) / "templates"
    try:
        with TemporaryDirectory(dir=target.parent) as scratch:
            (draft := Path(scratch, package)).mkdir()
            for file, template in files.items():
                text = Template((templates / f"{template}.tmpl").read_text("utf-8")).substitute(words)
                (draft / file).write_text(text, "utf-8")
            draft.rename(target)
    except OSError as error:
        raise HedgerowError(f"cannot write {target}: {error.strerror}") from None
    return target


def _check(kind: str, name: str, module: str) -> None:
    if kind == "fitted":
        raise HedgerowError("a fitted class comes with the learner or calibrator that returns it; start from one")
    if kind not in PLACES:
        raise HedgerowError(f"unknown kind {kind!r}; {suggestion(kind, PLACES)}")
    if not re.fullmatch("[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise HedgerowError(f"{name!r} cannot name a package; use lower-case letters, digits, - and _, a letter first")
    claimed = installed().names(kind) + (installed().names("questions") if kind == "statistic" else [])
    if name in claimed or util.find_spec(module):
        raise HedgerowError(f"the name {name!r} is taken by an installed package; choose another")
