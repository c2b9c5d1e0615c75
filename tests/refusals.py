"""Inputs just past each limit, or built to blow up. Run as a script, it meets them under a cap on memory and time."""

import gzip
import json
import resource
import signal
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

import hedgerow
import stored_models
from hedgerow.files.limits import FILE_COLUMNS, MODEL_BYTES, SMALL_BYTES, SPEC_BYTES, YAML_BYTES
from hedgerow_core import limits

MEMORY, CPU_SECONDS = 2**30, 10  # on top of what is in use before each case
STORED = stored_models.FOLDER / "v2" / "weighted.json"


def build(features=None, classes=2, epsilon=1.0, **model):
    data = {"target": "y", "classes": list(range(classes)), "features": features or {"x": {"min": 0, "max": 1}}}
    return hedgerow.build({"data": data, "privacy": {"epsilon": epsilon}, "model": model})


def written(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def hollow(name, size):
    with open(name, "wb") as file:
        file.truncate(size)
    return name


def doubling(step):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {step.replace('*', f'*a{n}')}\n" for n in range(60))


def model_with(change):
    change(document := json.loads(STORED.read_text()))
    return hedgerow.load(written("model.json", document))


def booster_with(parameters=None, copies=1, **tree):
    hedgerow.load(STORED).to_xgboost("booster.json")
    document = json.loads(Path("booster.json").read_text())
    document["learner"]["learner_model_param"] |= parameters or {}
    model = document["learner"]["gradient_booster"]["model"]
    model["trees"], model["tree_info"] = [model["trees"][0] | tree if tree else {}] * copies, [0] * copies
    return hedgerow.from_xgboost(written("booster.json", document))


def endless_line():
    Path("table.csv.gz").write_bytes(gzip.compress(b"x" * 2**24, 1) * 200)
    build().fit("table.csv.gz")


def workbook(rows, text="x"):
    """A sheet with this XML for its rows, and this as its first shared text."""
    with xlsxwriter.Workbook("plain.xlsx") as book:
        book.add_worksheet().write_row("A1", ["x", "y"])
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("table.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        for name in plain.namelist():
            xml = plain.read(name).decode().replace("</sheetData>", f"{rows}</sheetData>")
            book.writestr(name, xml.replace("<t>x</t>", f"<t>{text}</t>"))
    build().fit("table.xlsx")


def parquet(x, groups=1, **options):
    table = pa.table({"x": x, "y": np.zeros(len(x), np.int8)})
    with pq.ParquetWriter("table.parquet", table.schema, compression="zstd", **options) as writer:
        for _ in range(groups):
            writer.write_table(table)
    build().fit("table.parquet")


def wide_empty_array(document):
    document["predictor"]["forest"]["trees"][0]["subsets"] = {"dtype": "bool", "shape": [0, 2**40], "values": []}


FAR_CODE = {"categories": [2**25], "categories_nodes": [0], "categories_segments": [0], "categories_sizes": [1]}
WIDE_LEAF = {"tree_param": {"size_leaf_vector": 10**5}, "leaf_weights": [0] * 10**5}
WIDE_LEAF |= {"left_children": [-1] * 10**5, "right_children": [0] * 10**5}
# Each case, and what its refusal must say.
CASES = {
    "large spec": (lambda: hedgerow.build(hollow("a.toml", SPEC_BYTES + 1)), "too many bytes"),
    "large YAML": (lambda: hedgerow.build(hollow("a.yaml", YAML_BYTES + 1)), "too many bytes"),
    "large model": (lambda: hedgerow.load(hollow("a.json", MODEL_BYTES + 1)), "too many bytes"),
    "large booster": (lambda: hedgerow.from_xgboost(hollow("a.json", MODEL_BYTES + 1)), "too many bytes"),
    "endless model": (lambda: hedgerow.load("/dev/zero"), "too many bytes"),
    "nested JSON": (lambda: hedgerow.load(written("a.json", "[" * 65 + "]" * 65)), "nested too deeply"),
    "endlessly nested JSON": (lambda: hedgerow.load(written("a.json", "[" * 10**6)), "nested too deeply"),
    "nested TOML": (lambda: hedgerow.build(written("a.toml", "a=" + "[" * 10**6)), "nested too deeply"),
    "dotted key": (lambda: hedgerow.build(written("a.toml", 'a."b".' * 10**5 + "a=1")), "nested too deeply"),
    "nested YAML": (lambda: hedgerow.build(written("a.yaml", "- " * 10**5)), "nested too deeply"),
    "YAML that holds itself": (lambda: hedgerow.build(written("a.yaml", "&a [*a]")), "nested too deeply"),
    "YAML aliases": (lambda: hedgerow.build(written("a.yaml", doubling("[*, *]"))), "aliases"),
    "YAML merges": (lambda: hedgerow.build(written("a.yaml", doubling("{<<: [*, *]}"))), "aliases"),
    "features": (lambda: build(dict.fromkeys(map(str, range(limits.FEATURES + 1)), "number")), "too many features"),
    "classes": (lambda: build(classes=limits.CLASSES + 1), "too many classes"),
    "categories": (lambda: build({"x": {"categories": range(limits.CATEGORIES + 1)}}), "too many categories"),
    "rounds": (lambda: build(trees=limits.ROUNDS + 1), "model.trees"),
    "depth": (lambda: build(depth=limits.DEPTH + 1), "model.depth"),
    "trees": (lambda: build(classes=1000, trees=1001, epsilon="inf"), "too many trees"),
    "leaves": (lambda: build(trees=2000, depth=16), "too many leaf values"),
    "sums": (lambda: build({"x": {"categories": range(5000)}}, depth=16), "too many values in a sum"),
    "epsilon": (lambda: build(epsilon=limits.LEAST_EPSILON / 2), "epsilon must be"),
    "empty array": (lambda: model_with(wide_empty_array), "array's sides"),
    "booster's features": (lambda: booster_with({"num_feature": str(10**9)}), "too many features"),
    "booster's classes": (lambda: booster_with({"num_class": str(10**9)}), "too many classes"),
    "booster's trees": (lambda: booster_with(copies=limits.TREES + 1), "too many trees"),
    "booster's codes": (lambda: booster_with(copies=1000, **FAR_CODE), "too many set members"),
    "booster's leaves": (lambda: booster_with(**WIDE_LEAF), "fewer values than leaves"),
    "endless line": (endless_line, "a line over the limit"),
    "overlong row": (
        lambda: build().fit(written("table.csv", "x,y\n" + "," * 10**7 + "1\n")),
        "the header has 2 cells",
    ),
    "wide header": (lambda: build().fit(written("table.csv", "x" + "," * FILE_COLUMNS + "y\n")), "too many columns"),
    "stray cell": (lambda: workbook('<row r="1048576"><c r="Z1048576"><v>1</v></c></row>'), "too many cells"),
    "stray cell, otherwise written": (
        lambda: workbook("<row><c s='0' r='xfd99999'><v>1</v></c></row>"),
        "too many cells",
    ),
    "unplaced cells": (lambda: workbook(f'<row r="99999">{"<c><v>1</v></c>" * 9999}</row>'), "too many cells"),
    "shared text": (lambda: workbook('<row><c t="s"><v>0</v></c></row>' * 10**4, "x" * 10**6), "bytes of text"),
    "packed workbook": (lambda: workbook(" " * 2 * SMALL_BYTES), "once unpacked"),
    "constant Parquet": (lambda: parquet(np.zeros(2**20, bool), 20, max_rows_per_page=2**20), "too many values"),
    "long Parquet list": (
        lambda: parquet(pa.ListArray.from_arrays([0, 2**24], np.zeros(2**24, bool))),
        "too many values",
    ),
    "wide Parquet gaps": (lambda: parquet(pa.nulls(10**4, pa.binary(10**4))), "too many bytes"),
    "large Parquet page": (lambda: parquet(["x" * 2**24], 8, use_dictionary=False), "too many bytes"),
    "repeated Parquet text": (
        lambda: parquet(pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int8), ["x" * 10**5]), store_schema=False),
        "bytes of text",
    ),
}

if __name__ == "__main__":
    hedgerow.load(STORED)  # kernels may have to compile
    parquet([0.5])  # Arrow and polars reserve address space when they start
    for name, (case, _) in CASES.items():
        if sys.platform == "linux":
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY, resource.getrlimit(resource.RLIMIT_AS)[1]))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # ends the process
        try:
            case()
        except hedgerow.HedgerowError as error:
            print(json.dumps([name, str(error)]), flush=True)
