"""Numbers as people write them: with a decimal comma, thousands separators or a currency.

Most cells can be read in only one way. One such as 1,234 has a single reading that custom gives it, and the other
cells decide only whether that is trusted or the cell is refused. So they never change its value.
"""

from collections.abc import Callable

import attrs
import polars as pl

from hedgerow_core import HedgerowError

_GAPS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_SIGN = "[-+\N{MINUS SIGN}]?"
_CURRENCY = r"(?i:(?:us|[acr]|ca|au|nz|hk)?\p{Sc}|usd|eur|gbp|chf|jpy|cny|inr|cad|aud)"


def _pattern(mark: str, other: str) -> str:
    groups = f"(?:[{_GAPS}{other}][0-9]{{3}})+"
    lakhs = "(?:,[0-9]{2})*" * (other == ",")  # as in India's 1,23,456
    digits = f"(?:[1-9][0-9]{{0,2}}{lakhs}{groups}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return f"^{_SIGN}(?:{digits})(?:[eE][-+]?[0-9]+)?$"


_POINT, _COMMA = _pattern(".", ","), _pattern(",", ".")


def are_numbers(text: pl.Series) -> pl.Series:
    """Whether each cell is a number or an amount of money, under either decimal mark."""
    return _without_currency(text.str.strip_chars()).str.contains(f"{_POINT}|{_COMMA}")


def shown_marks(text: pl.Series) -> set[str]:
    """The decimal marks of those cells that can be read in only one way."""
    return _shown(*_fits(_without_currency(text.str.strip_chars())))


@attrs.frozen
class Notation:
    """What is known of a table's decimal mark."""

    given: str | None = None  # The user named this mark.
    usual: str = "."  # A file with semicolons usually has decimal commas.
    shown: set[str] = attrs.Factory(set)  # The first rows of the file show these marks.
    whole: bool = False  # The column holds integers, so between semicolons 1.200 is no fraction.

    @property
    def is_plain(self) -> bool:
        """Whether a column in which every cell is written as in Python can be read so."""
        if self.given:
            return self.given == "."
        return (self.shown or {self.usual}) == {"."} and not (self.whole and self.usual == ",")

    @property
    def _has_commas(self) -> bool:
        return self.given == "," if self.given else self.usual == "," and "." not in self.shown

    def standard(self, cells: pl.Series, place: Callable[[int], str]) -> pl.Series:
        """The column with its numbers written as in Python. `place` names a row for an error."""
        if cells.dtype.to_python() is not str:
            return cells
        text = cells.cast(str)
        if self.is_plain and not text.str.contains(f"[0-9][{_GAPS}]|[0-9]-$|[,(]|{_CURRENCY}").any():
            return cells
        if self._has_commas and text.str.contains("^-?[0-9]*(?:,[0-9]+)?$").all():  # Most such files need no more.
            return text.str.replace(",", ".", literal=True)
        bare = _without_currency(text := text.str.strip_chars())
        point, comma = _fits(bare)
        amounts = (point | comma) & (bare != text) & text.str.contains(_CURRENCY)

        def refuse(faulty: pl.Series, fault: str) -> None:
            if len(rows := faulty.arg_true()):
                raise HedgerowError(f"{place(rows[0])}: {text[rows[0]]!r:.60} {fault}")

        if amounts.any():
            currency = text.set(~amounts, None).str.extract(_CURRENCY, 0).str.to_uppercase()
            refuse(currency != currency.drop_nulls()[0], "is in another currency than the rows above; convert it")
        shown = {self.given} if self.given else _shown(point, comma) or self.shown
        by_comma, trusted = self._choose(text, point, comma, amounts, shown)
        refuse(
            (point | comma) & ~trusted,
            "leaves the decimal mark in doubt; write all numbers one way, and name a file's mark with the option "
            "--decimal '.' or --decimal ','",
        )
        plain = bare.str.replace_all(f"[{_GAPS},]", "")
        if by_comma.any():
            plain = bare.str.replace_all(f"[{_GAPS}.]", "").str.replace(",", ".").zip_with(by_comma, plain)
        return plain.zip_with(point | comma, text)

    def _choose(
        self, text: pl.Series, point: pl.Series, comma: pl.Series, amounts: pl.Series, shown: set[str]
    ) -> tuple[pl.Series, pl.Series]:
        """Whether each cell is read with a decimal comma, and whether that reading is trusted."""
        if self.given:
            return (comma, comma) if self.given == "," else (~point & comma, point)
        has_point, has_comma = (text.str.contains(mark, literal=True) for mark in ".,")
        # By custom $1,200 and 1.200 € are thousands, while 1.200, and 1,200 between semicolons, are fractions.
        euros = text.str.ends_with("€")
        by_comma = comma & (~point | euros.zip_with(amounts, (has_comma | self.whole) & (self.usual == ",")))
        if len(shown) == 1:
            trusted = by_comma == ("," in shown)
        elif shown:
            trusted = by_comma == (self.usual == ",")
        else:
            trusted = (euros == has_point).zip_with(amounts, has_comma == (self.usual == ","))
        return by_comma, trusted | ~(has_point | has_comma)


def _fits(bare: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Which cells are numbers under a decimal point, and which under a decimal comma."""
    return bare.str.contains(_POINT).fill_null(False), bare.str.contains(_COMMA).fill_null(False)


def _shown(point: pl.Series, comma: pl.Series) -> set[str]:
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _without_currency(text: pl.Series) -> pl.Series:
    """The cells without a currency, and with a leading minus for an accountant's brackets or trailing minus."""
    if not text.str.contains(rf"\(|[0-9]-$|{_CURRENCY}").any():
        return text
    text = text.str.replace(rf"^({_CURRENCY}\s*)?(?:\((.*)\)|(.*[0-9])-)$", "-${1}${2}${3}")
    return text.str.replace(rf"^({_SIGN}){_CURRENCY}\s*|\s*{_CURRENCY}$", "${1}")
