from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import hedgerow
from hedgerow.streaming import predict_frame
from hedgerow.tables import open_table, read_features, read_rows
from hedgerow_core import Column, Schema
from samples import OFF

TARGET = Column("y")


def labels(rows, name):
    return [None if code < 0 else rows.labels[name][code] for code in rows.codes[name]]


def test_a_folder_keeps_its_partition_columns(tmp_path):
    table = pl.DataFrame({"region": ["a/b = c", None, "007"], "year": [2023, 2024, 2025], "y": [0, 1, 2]})
    pq.write_to_dataset(table.to_arrow(), tmp_path, ["year", "region"])
    schema = Schema((Column("Region", "category"), Column("year", "category")), TARGET)
    for source in (tmp_path, tmp_path / "year=*", tmp_path / "**" / "*.parquet"):
        rows = read_rows(source, schema)
        assert labels(rows, "Region") == ["a/b = c", None, "007"] and labels(rows, "year") == [2023, 2024, 2025]


def test_a_partition_column_may_be_the_only_one_that_is_wanted(tmp_path):
    pq.write_to_dataset(pa.table({"year": [1, 1, 2], "y": [0, 1, 2]}), tmp_path, ["year"])
    assert read_features(tmp_path, Schema((Column("year"),), TARGET))[:, 0].tolist() == [1, 1, 2]


def test_the_files_of_a_folder_may_differ_in_types_and_in_the_order_of_columns(tmp_path):
    pl.DataFrame({"x": [1, 2], "c": pl.Series(["a", "b"], dtype=pl.Categorical), "y": 0}).write_parquet(tmp_path / "a")
    pl.DataFrame({"y": 0.5, "c": ["b", None], "x": np.float32([0.1, np.nan]), "z": 0}).write_parquet(tmp_path / "b")
    pl.DataFrame({"x": [None], "c": [None], "y": 1}).write_parquet(tmp_path / "c")
    schema = Schema((Column("x", "category"), Column("c", "category")), TARGET)
    rows = read_rows(tmp_path, schema)
    assert repr(labels(rows, "x")) == "[1, 2, 0.1, None, None]" and labels(rows, "c") == ["a", "b", "b", None, None]
    assert rows.target.tolist() == [0, 0, 0.5, 0.5, 1]
    parts = open_table(tmp_path).parquet_files(schema.columns)
    assert pl.concat(part.read(0, 1) for part in parts)["x"].to_list() == [1, 0.1, None]


def test_long_ids_are_not_rounded_to_join_a_file_of_floats(tmp_path):
    pl.DataFrame({"who": [2**60, 2**60 + 1], "x": 0, "y": 0}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"who": [7.0], "x": 0, "y": 0}).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(hedgerow.HedgerowError, match=r"a\.parquet has integers in 'who' that are too long"):
        read_rows(tmp_path, Schema((Column("x"),), TARGET, "who"))


def test_sparks_times_keep_their_year(tmp_path):
    moments = [datetime(1, 1, 1), datetime(2020, 6, 1, 12), datetime(9999, 12, 31)]
    table, schema = pa.table({"at": pa.array(moments, pa.timestamp("us"))}), Schema((Column("at", date=True),), TARGET)
    pq.write_table(table, tmp_path / "old.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert_array_equal(read_features(tmp_path / "old.parquet", schema)[:, 0], [-719_162, 18_414.5, 2_932_896])


@pytest.mark.parametrize("index", ["id", None])
def test_dask_predicts_for_a_partitioned_folder_of_mixed_types(tmp_path, index):
    table = pd.DataFrame({"region": ["a"] * 40 + ["b"] * 40, "x": [1, 2] * 20 + [1.5, None] * 20, "id": range(9, 89)})
    table["y"] = 10 * (table.region == "a") + table.x.fillna(5)
    for region, rows in table.groupby("region"):
        (tmp_path / f"region={region}").mkdir()
        rows = rows.drop(columns="region").convert_dtypes()
        rows.set_index("id").to_parquet(
            tmp_path / f"region={region}" / "0.parquet", index=bool(index), row_group_size=7
        )
    data = {"target": "y", "target_type": "number", "features": {"region": "category", "x": "number"}}
    model = hedgerow.build({"data": data, "privacy": OFF}).fit(table)
    predicted = predict_frame(model, tmp_path).compute(scheduler="synchronous")
    assert_array_equal(predicted.prediction, model.predict(table))
    assert predicted.index.tolist() == (table.id.tolist() if index else [*range(40)] * 2)
