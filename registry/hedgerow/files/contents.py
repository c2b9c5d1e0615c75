"""What a file holds, told from its first bytes. That picks its reader, and keeps outputs from replacing inputs."""

import re
from pathlib import Path

from hedgerow_core import HedgerowError

TABLE, SPEC, MODEL, JOURNAL = "a table", "a spec", "a model", "a checkpoint or ledger"
START_BYTES = 512
STATISTICAL = ("dta", "sav", "por", "sas7bdat", "xport")  # These are the names of ReadStat's readers.

_FORMATS = {
    "parquet": rb"PAR1",
    "arrow": rb"ARROW1\0",
    "arrow stream": rb"\xff\xff\xff\xff",
    "xlsx": rb"PK\x03\x04",
    "gzip": rb"\x1f\x8b",
    "sqlite": rb"SQLite format 3\0",
    "dta": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]@",
    "por": rb".{40}ASCII SPSS PORT FILE",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
_OTHER_TEXT = {
    "JSON": rb'\s*(\[\s*)?\{\s*"',
    "XML or HTML": rb"(?i)\s*<(\?xml|!doctype|html|table)\b",
    "a PDF document": rb"%PDF-",
    "a SAS CPORT file": rb"\*\*COMPRESSED\*\*",
}
_OTHER_BINARY = {
    "an old xls workbook, or a workbook with a password": rb"\xd0\xcf\x11\xe0",
    "a SAS catalog": rb"\0{12}\xc2\xea\x81\x63",
    "a Feather file of version 1": rb"FEA1",
    "an ORC file": rb"ORC",
    "an Avro file": rb"Obj\x01",
    "an HDF5 file": rb"\x89HDF",
    "an R data file": rb"RD[XA][23]\n|X\n\0\0\0",
    "a NumPy file": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a DuckDB database": rb".{8}DUCK",
    "an Access database": rb"\0\x01\0\0Standard ",
    "compressed with bzip2, xz, Zstandard or 7-Zip": rb"BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf",
    "a tar archive": rb".{257}ustar",
    "a picture": rb"\x89PNG|\xff\xd8\xff",
    "a binary file of a kind that is not known": rb"",
}
_WIDE_TEXT = rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|\0?([\t-~]\0){4}"  # UTF-16 and UTF-32 are full of zero bytes.
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a]")

_DOCUMENTS = {
    MODEL: rb'\{\s*"format"\s*:\s*"hedgerow',
    SPEC: rb'\{\s*"(seed|data|privacy|model|backend|conformal|decision|evaluation)"',
}
_BY_SUFFIX = dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], TABLE) | dict.fromkeys([".toml", ".yaml", ".yml"], SPEC)


def start_of(path: Path) -> bytes:
    """A file's first bytes. A pipe gives none, since reading would use it up."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(START_BYTES)


def format_of(start: bytes) -> str | None:
    """The format of a table that starts so, or None if it is none of the binary formats that are read."""
    return _first_match(_FORMATS, start)


def check_delimited(start: bytes, source: str) -> None:
    """Refuse a file that is no CSV file, and say what it is instead."""
    is_binary = len(_CONTROL.findall(start)) > 4 and not re.match(_WIDE_TEXT, start)
    if other := _first_match(_OTHER_TEXT | (_OTHER_BINARY if is_binary else {}), start):
        raise HedgerowError(f"{source} is {other}, which hedgerow does not read; save the table as CSV or Parquet")


def kind_of(path: Path) -> str | None:
    """Which of hedgerow's inputs a file is. None means that it is absent, empty or something else."""
    if form := format_of(start := start_of(path)):
        return JOURNAL if form == "sqlite" else TABLE
    if not start or start.startswith((b"{", b"<", b"\x08")):  # JSON, a page or ONNX may have any suffix.
        return _first_match(_DOCUMENTS, start)
    return _BY_SUFFIX.get(path.suffix.lower())


def check_replaceable(path: Path, kind: str | None) -> None:
    if (held := kind_of(path)) not in (None, kind):
        what = "a database, checkpoint or ledger" if held == JOURNAL else held
        raise HedgerowError(f"cannot write {path}: it holds {what}, which would be lost; choose another name")


def _first_match(patterns: dict[str, bytes], start: bytes) -> str | None:
    return next((name for name, pattern in patterns.items() if re.match(pattern, start, re.DOTALL)), None)
