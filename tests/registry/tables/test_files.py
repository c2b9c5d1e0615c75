import bz2
import gzip
import multiprocessing
import pickle
import re
import zipfile

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from hedgerow.tables import columnar, delimited, open_table, read_features, read_rows
from hedgerow_core import Column, HedgerowError, HedgerowWarning, Schema

FEATURES = (Column("pay"), Column("rate"), Column("job", "category", categories=("clerk", "café, bar")))
SCHEMA = Schema(FEATURES, Column("y", "category", categories=("no", "yes")))
CLEAN = 'pay,rate,job,y\n1234.5,1.234,clerk,yes\n,2.345,"café, bar",no\n-20000,0.000000000012,,no\n'
CELLS = [
    ["pay", "rate", "job", "y"],
    [1234.5, 1.234, "clerk", "yes"],
    [None, 2.345, "café, bar", "no"],
    [-20000, 1.2e-11, None, "no"],
]
SEMICOLONS = "pay;rate;job;y\n1234,5;1,234;clerk;yes\n;2,345;café, bar;no\n-20000;1,2E-11;;no\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, **options):
        path = tmp_path / "table [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, **options)

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(index + 1, 1, row)
        return tmp_path / "book.xlsx"

    return save


def assert_clean(table, copies=1):
    rows = read_rows(table, SCHEMA)
    expected = np.float32([[1234.5, 1.234, 0], [np.nan, 2.345, 1], [-20000, 1.2e-11, np.nan]] * copies)
    assert_array_equal(rows.features, expected)
    assert rows.target.tolist() == [1, 0, 0] * copies


SAVED_FORMS = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode(), mtime=0),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "line of spaces": CLEAN.replace("yes\n", "yes\n  \n"),
    "title": 'Staff, "2024"\n\nexported by,payroll\n' + CLEAN,
    "other case": CLEAN.upper(),
    "spaces": CLEAN.replace(",", ", ").replace("clerk", "clerk "),
    "NA": CLEAN.replace("\n,", "\nNA,").replace(",,", ",NA,"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("y,\n", "y\n"),
    "tabs": CLEAN.replace(",", "\t").replace("\t ", ", "),
    "semicolons": CLEAN.replace(",", ";").replace("; ", ", "),
    "decimal commas": SEMICOLONS,
    "a point for missing": SEMICOLONS.replace("\n;", "\n.;"),
    "separator line": "sep=;\n" + SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234,5", "1.234,5").replace("20000", "20.000,0"),
    "thousands spaces": SEMICOLONS.replace("1234,5", "1\xa0234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("-20000", '"-20,000"'),
}


@pytest.mark.parametrize("content", SAVED_FORMS.values(), ids=SAVED_FORMS)
@pytest.mark.filterwarnings("error")
def test_files_as_people_save_them_give_the_clean_result(saved, content):
    assert_clean(saved(content))


def test_rows_of_empty_cells_are_skipped_with_a_warning(saved):
    with pytest.warns(HedgerowWarning, match="rows of empty cells"):
        assert_clean(saved(CLEAN.replace("yes\n", "yes\n,,,\n") + ",, ,\n"))


@pytest.mark.parametrize(
    ("content", "option", "value"),
    [
        (CLEAN.encode("cp1252"), "encoding", "cp1252"),
        (CLEAN.encode("utf-16"), "encoding", "utf-16"),
        (CLEAN.replace(",", ":").replace(": ", ", "), "separator", ":"),
        (CLEAN.replace("\n,", "\n#DIV/0!,"), "missing", "#DIV/0!"),
    ],
)
def test_the_message_names_the_option_that_settles_a_file(saved, content, option, value):
    with pytest.raises(HedgerowError, match=f"--{option}"):
        read_rows(saved(content), SCHEMA)
    assert_clean(saved(content, **{option: value}))


@pytest.mark.parametrize(
    ("content", "point", "comma"), [("x;y\n1.234;a", 1.234, 1234), ('x,y\n"1,234",a', 1234, 1.234)]
)
def test_a_mark_that_may_set_off_thousands_is_not_guessed(saved, content, point, comma):
    schema = Schema((Column("x"),), SCHEMA.target)
    with pytest.raises(HedgerowError, match=r"column 'x', row 1: '1.234'.*--decimal"):
        read_features(saved(content), schema)
    assert read_features(saved(content, decimal="."), schema) == np.float32(point)
    assert read_features(saved(content, decimal=","), schema) == np.float32(comma)


def test_a_row_near_the_top_cannot_change_how_a_later_number_is_read(saved):
    schema, body = Schema((Column("x"),), SCHEMA.target), "1;a\n" * 1000 + "1,015;a\n"
    assert read_features(saved("x;y\n" + body), schema)[-1] == np.float32(1.015)
    with pytest.raises(HedgerowError, match=r"row 1,002: '1,015'.*--decimal"):
        read_features(saved("x;y\n1.02;a\n" + body), schema)


def test_a_file_with_only_a_header_has_nothing_to_train_on(saved):
    assert read_features(saved("pay,rate,job,y\n"), SCHEMA).shape == (0, 3)
    with pytest.raises(HedgerowError, match="has a header, but no rows"):
        read_rows(saved("pay,rate,job,y\n\n"), SCHEMA)


def test_a_single_column_may_have_decimal_commas(saved):
    assert read_features(saved("x\n1,5\n", decimal=","), Schema((Column("x"),), SCHEMA.target)) == 1.5


def test_a_missing_number_matches_in_any_spelling(saved):
    assert_clean(saved(CLEAN.replace("\n,", "\n-999.0,").replace(",,", ",-999,"), missing=[-999]))
    assert_clean(saved(SEMICOLONS.replace("\n;", "\n-999,0;"), missing=-999))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN + "5,6,clerk\n", "line 5: the header has 4 cells, but this row has 3"),
        (CLEAN + "5,5,6,clerk,no\n", "line 5: the header has 4 cells, but this row has 5"),
        ("pay,rate,job,y\n5,5,6,clerk,no\n", "line 2: the header has 4 cells, but this row has 5"),
        ("pay,rate,job,y\n5,6\n", "line 2: the header has 4 cells, but this row has 2"),
        (CLEAN + '5,6,clerk,"no\n5,6,clerk,no\n', "line 5: a quote is never closed"),
        (CLEAN + '5,6,"clerk,no\n5,6,"clerk,no\n', "line 5: a quote is never closed"),
        (CLEAN + '5,6,"clerk,"no"\n5,6,clerk",no\n', "line 5: "),
        (CLEAN + "5 kg,6,clerk,no\n", "column 'pay', row 4: '5 kg' is not a number"),
        (CLEAN + '"5,5",6,clerk,no\n', "--decimal"),
        (SEMICOLONS + "5.5;6;clerk;no\n", "--decimal"),
        ("name,pay,rate,job,y\nann,1,2,clerk,no\nTotal,1,2,,\n", "row of totals"),
        (CLEAN.split("\n", 1)[1], "no column 'pay'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot read"),
        (b"PAR1 cut short", "cannot read"),
        (b"\xd0\xcf\x11\xe0" + bytes(20), "old xls workbook"),
        (CLEAN + "2023_01,6,clerk,no\n", "'2023_01' is not a number"),
        (b"PK\x03\x04 cut short", "as a workbook"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(HedgerowError, match=message):
        read_features(saved(content), SCHEMA)


@pytest.mark.parametrize("options", [{"decimal": ";"}, {"separator": ";;"}, {"encoding": "morse"}, {"sep": ";"}])
def test_a_bad_option_is_refused(saved, options):
    with pytest.raises(HedgerowError):
        read_features(saved(CLEAN, **options), SCHEMA)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (pickle.dumps(CELLS), "a Python pickle"),
        (gzip.compress(b"X\n\0\0\0\3\0\4\3\1"), "an R data file"),
        (gzip.compress(b"<stata_dta><header>"), "a gzipped dta file"),
        (bz2.compress(CLEAN.encode()), "compressed with bzip2"),
        (b'[{"pay": 1}]', "JSON"),
        (b"%PDF-1.7\n%\xe2\xe3", "a PDF"),
        (b"PK\x03\x04" + b"PK\x05\x06" + bytes(18), "a zip archive"),
        (np.random.default_rng(0).bytes(1000), "a binary file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_read_is_named_for_what_it_is(saved, content, name):
    with pytest.raises(HedgerowError, match=f"is {name}") as refusal:
        read_features(saved(content), SCHEMA)
    assert "--encoding" not in str(refusal.value)


def test_several_files_are_one_table_whatever_their_layouts(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "b.csv").write_text(SEMICOLONS, encoding="utf-8")
    write_clean(tmp_path / "c.parquet")
    assert_clean(tmp_path / "*.csv", 2)
    assert_clean([str(tmp_path / name) for name in ("c.parquet", "*.csv", "a.csv")], 3)
    assert [batch.first for batch in open_table(tmp_path / "*").batches(FEATURES)] == [0, 3, 6]
    with pytest.raises(HedgerowError, match=r"no file matches .*\*\.dta"):
        assert_clean(tmp_path / "*.dta")
    (tmp_path / "d.csv").write_text("pay,job,y\n")
    with pytest.raises(HedgerowError, match=r"d\.csv has no column 'rate'"):
        assert_clean(tmp_path / "*.csv")


def test_a_file_that_is_not_there_is_named(tmp_path):
    with pytest.raises(HedgerowError, match=r"cannot read .*absent\.csv"):
        read_features(tmp_path / "absent.csv", SCHEMA)


@pytest.mark.parametrize("note", ["plain", '"two\nlines, ""quoted"""', "5'10\""])
def test_blocks_end_between_rows(saved, monkeypatch, note):
    monkeypatch.setattr(delimited, "BLOCK", 150)
    header, *lines = CLEAN.splitlines()
    content = "\n".join([f"note,{header}", *(f"{note},{line}" for line in lines * 20), ""])
    assert len(list(saved(content).batches(FEATURES))) > 3
    assert_clean(saved(content), 20)
    with pytest.raises(HedgerowError, match=f"line {content.count(chr(10)) + 1}:"):
        read_rows(saved(content + "1,2\n"), SCHEMA)


def test_a_column_may_hold_plain_numbers_in_one_block_and_words_in_another(saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 20)
    features = read_features(saved("x\n" + "1.5\n" * 20 + "NA\n"), Schema((Column("x"),), SCHEMA.target))
    assert_array_equal(features[:, 0], [1.5] * 20 + [np.nan])


def test_each_cell_of_an_undeclared_category_is_typed_on_its_own(saved):
    schema = Schema((Column("x", "category"),), SCHEMA.target)
    rows = read_rows(saved("x,y\n1.0,no\n1,no\n2.5,no\n007,no\nmany,no\ntrue,no\nNA,no\n"), schema)
    assert repr(rows.labels["x"]) == "[1, 2.5, '007', 'many', 'true']"
    assert rows.codes["x"].tolist() == [0, 0, 1, 2, 3, 4, -1]


def test_an_opened_file_is_read_once(saved):
    table = saved(CLEAN)
    assert_clean(table)
    table.sources[0].unlink()
    assert_clean(table)


def test_parquet_is_read_from_a_file_or_a_folder_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "BATCH_CELLS", 4)
    for name in ("a[1].parquet", "b.parquet"):
        pl.DataFrame(CELLS[1:], ["PAY", "rate", "job", "y"], orient="row", strict=False).write_parquet(tmp_path / name)
    assert_clean(tmp_path / "a[1].parquet")
    assert_clean(tmp_path, 2)
    assert [len(batch) for batch in open_table(tmp_path).batches(FEATURES)] == [2, 2, 2]


def write_clean(path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pl.DataFrame(CELLS[1:], CELLS[0], orient="row", strict=False).to_arrow(), path, **options)


def test_each_part_of_a_parquet_folder_is_read_once_and_leftovers_not_at_all(tmp_path):
    for name in ("spark.parquet/part-0.parquet", "_year=2024/000000_0", "b.PARQ"):
        write_clean(tmp_path / name)
    for name in ("_temporary/0/part-1.parquet", ".part-2.parquet", ".trash/part-3.parquet", "_metadata"):
        write_clean(tmp_path / name)
    (tmp_path / "README.md").write_text("Staff")
    (tmp_path / "latest.parquet").symlink_to("b.PARQ")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert_clean(tmp_path, 3)


@pytest.mark.parametrize(("name", "message"), [("b.parquet", "b.parquet"), ("_delta_log/0.json", "deleted rows")])
def test_a_parquet_folder_that_would_be_misread_is_refused(tmp_path, name, message):
    write_clean(tmp_path / "a.parquet")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    with pytest.raises(HedgerowError, match=message):
        read_rows(tmp_path, SCHEMA)


@pytest.mark.parametrize(
    "options",
    [{"data_page_version": "2.0"}, {"use_dictionary": False, "row_group_size": 1}, {"write_page_index": True}],
)
def test_the_values_of_a_parquet_file_are_counted_in_any_layout(tmp_path, monkeypatch, options):
    write_clean(tmp_path / "a.parquet", **options)
    monkeypatch.setattr("hedgerow.tables.request.FILE_EXPANSION", 0)
    monkeypatch.setattr(columnar, "SMALL_CELLS", 9)
    assert len(read_features(tmp_path / "a.parquet", SCHEMA)) == 3
    with pytest.raises(HedgerowError, match="too many values: 12,"):
        read_rows(tmp_path / "a.parquet", SCHEMA)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_reads_files_and_frames(saved):
    def work():
        assert_clean(path)
        assert_clean(frame)
        assert_clean(arrow)
        with pytest.raises(HedgerowError, match="no column 'age'"):
            read_features(path, Schema((Column("age"),), SCHEMA.target))

    path = saved(CLEAN).sources[0]
    frame = pl.read_csv(CLEAN.encode())
    arrow = frame.to_arrow()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(workbook):
    rows = [["Staff"], [], CELLS[0], ["1234.5", *CELLS[1][1:]], ["NA", *CELLS[2][1:]], CELLS[3]]
    assert_clean(workbook(notes=[["Read me"]], blank=[], staff=rows))


def test_two_sheets_that_fit_need_a_choice(workbook):
    path = workbook(old=CELLS[:2], new=CELLS)
    with pytest.raises(HedgerowError, match=r"'old', 'new'.*--sheet"):
        read_rows(path, SCHEMA)
    assert_clean(open_table(path, sheet="new"))


def test_a_decimal_comma_in_a_workbook_leaves_number_cells_alone(workbook):
    assert_clean(open_table(workbook(staff=[CELLS[0], ["1.234,5", *CELLS[1][1:]], *CELLS[2:]]), decimal=","))


def test_text_with_both_marks_needs_no_option(workbook):
    assert_clean(workbook(staff=[CELLS[0], ["1,234.5", *CELLS[1][1:]], *CELLS[2:]]))


def test_text_in_a_workbook_follows_the_decimal_mark(workbook):
    path = workbook(staff=[["x"], ["1.234"], [1.234], ["950"], [True]])
    features = read_features(open_table(path, decimal=","), Schema((Column("x"),), SCHEMA.target))
    assert_array_equal(features[:, 0], np.float32([1234, 1.234, 950, 1]))


@pytest.mark.parametrize("stored", [b"<v>0</v>", b"<v></v>", b"<v />", b"", b"<v>4</v>"])
def test_a_formula_needs_a_stored_value_only_in_a_wanted_column(workbook, tmp_path, stored):
    with (
        zipfile.ZipFile(workbook(staff=[["a", "x"], [2, "=B3*2"]])) as book,
        zipfile.ZipFile(path := tmp_path / "other.xlsx", "w") as other,
    ):
        for name in book.namelist():
            other.writestr(name, re.sub(b"</f><v>0</v>", b"</f>" + stored, book.read(name)))
    assert read_features(path, Schema((Column("a"),), SCHEMA.target)) == 2
    if b"4" in stored:
        assert read_features(path, Schema((Column("x"),), SCHEMA.target)) == 4
    else:
        with pytest.raises(HedgerowError, match="column 'x', row 1: a formula has no stored value"):
            read_features(path, Schema((Column("x"),), SCHEMA.target))


def test_short_rows_under_a_header_with_many_empty_names_are_read(saved):
    assert_clean(saved(CLEAN.replace("y\n", "y" + "," * 16_000 + "\n")))


def test_a_workbook_keeps_labels_that_look_missing_or_numeric(workbook):
    schema = Schema((Column("x", "category", categories=("NA", "None", "007", 7, True)),), SCHEMA.target)
    path = workbook(staff=[["x", "y"], *([cell, "no"] for cell in schema.features[0].categories)])
    assert read_features(path, schema)[:, 0].tolist() == [0, 1, 2, 3, 4]
