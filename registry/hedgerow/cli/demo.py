"""`hedgerow demo`."""

import shlex
from pathlib import Path

from hedgerow.cli.evaluate import figure_lines
from hedgerow.cli.terminal import columns, printable, progress_bar

_TRAIN, _TEST = 20_000, 5_000
_SHOWN = 6
_FIGURES = ("accuracy", "coverage", "coverage_interval", "set_size")


def demo(*, save: Path | None = None) -> None:
    """Train a private model on generated customers, and test its prediction sets on new ones.

    Parameters
    ----------
    save
        A folder in which to keep the demo's spec.toml, train.csv and test.csv.
    """
    from hedgerow import summary
    from hedgerow.demo import demo_spec, demo_table
    from hedgerow.fit.pipeline import build
    from hedgerow.predictions import prediction_table

    table = demo_table(_TRAIN + _TEST)
    train, test = table.head(_TRAIN), table.tail(_TEST)
    if save is not None:
        _save(save, {"train.csv": train.write_csv(), "test.csv": test.write_csv()})
    print(f"Training on {_TRAIN:,} generated customers of a phone company.\n", flush=True)
    with progress_bar() as progress:
        model = build(demo_spec()).fit(train, progress=progress)
    print(summary.as_text(model))
    figures = {name: value for name, value in model.evaluate(test).items() if name in _FIGURES}
    print(f"\nOn {_TEST:,} new customers:\n{figure_lines(figures)}\n")
    shown = test.select("customer", "outcome").hstack(prediction_table(model, test).select("prediction", "set"))
    print(columns([shown.columns, *shown.head(_SHOWN).rows()]))
    if save is None:
        print("\nTo go on with this spec and data as files: hedgerow demo --save demo")
    else:
        steps = [f"cd {shlex.quote(str(save))}", "hedgerow fit spec.toml train.csv -o model.json"]
        print(printable("\n  ".join(["\nNext:", *steps, "hedgerow predict model.json test.csv --id customer"])))


def _save(folder: Path, tables: dict[str, str]) -> None:
    from hedgerow.demo import SPEC_TEXT
    from hedgerow.files.documents import replacing
    from hedgerow_core import HedgerowError

    files = {folder / name: text.encode() for name, text in {"spec.toml": SPEC_TEXT, **tables}.items()}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise HedgerowError(f"{path} exists, and is not the demo's; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        with replacing(path) as scratch:
            scratch.write_bytes(content)
