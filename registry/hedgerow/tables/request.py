"""The columns that are wanted of a file, and where its header has them."""

from collections.abc import Sequence

import attrs

from hedgerow.files.options import FileOptions
from hedgerow.tables.labels import fold
from hedgerow.tables.names import locate
from hedgerow_core import Column

TITLE_ROWS = 100  # the header is looked for among this many rows


@attrs.frozen
class Request:
    """The columns that are wanted of a file."""

    source: str
    wanted: Sequence[Column]
    others: bool
    options: FileOptions

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self.wanted))

    @property
    def numeric(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self.wanted if column.kind == "number" and not column.date))

    def find_header(self, rows: Sequence[Sequence[str]]) -> tuple[tuple[int, int], int]:
        """How well the likeliest header fits (wanted names, then filled cells), and its position."""
        names = {fold(name) for name in self.names}
        folded = [[fold(cell) for cell in row if cell.strip()] for row in rows[:TITLE_ROWS]]
        fits = [(len(names.intersection(row)), len(row)) for row in folded] or [(0, 0)]
        if len(names) > 1 and not self.others:  # the first row with every name wins, whatever the rows below it hold
            fits = [(found, -at if found == len(names) else filled) for at, (found, filled) in enumerate(fits)]
        best = max(fits) if max(fits)[0] else next((fit for fit in fits if fit[1]), fits[0])
        return best, fits.index(best)

    def places(self, header: Sequence[str]) -> dict[str, int]:
        return locate(self.names, header, self.source, self.others)
