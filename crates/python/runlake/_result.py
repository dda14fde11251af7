"""The rows that a query gives."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from ._progress import Progress, reporting
from ._runlake import Rows

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

SHOWN_ROWS = 40
SHOWN_CHARACTERS = 80


def shown(text: str) -> str:
    cut = text if len(text) <= SHOWN_CHARACTERS else text[: SHOWN_CHARACTERS - 1] + "…"
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in cut)


class Result:
    """Rows of one commit of a store. They can be read any number of times, by whatever takes an Arrow stream."""

    def __init__(self, rows: Rows, progress: Progress, notes: Sequence[str] = ()) -> None:
        self._rows = rows
        self._progress = progress
        self.columns: list[str] = rows.columns()
        self.notes: list[str] = list(notes)
        """For `usage`, what its totals leave out or assume."""

    def __arrow_c_schema__(self) -> object:
        return self._rows.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.stream()

    def to_arrow(self) -> pyarrow.Table:
        """A pyarrow table, with money as decimals."""
        import pyarrow

        return pyarrow.table(self._collected())

    def to_polars(self) -> polars.DataFrame:
        """A Polars frame, with money as decimals."""
        import polars

        return polars.DataFrame(self._collected())

    def to_pandas(self) -> pandas.DataFrame:
        """A pandas frame, with money as floats . It needs pyarrow."""
        import pyarrow

        table = self.to_arrow()
        for index, field in enumerate(table.schema):
            if pyarrow.types.is_decimal(field.type):
                # By way of text, since the direct cast does not always give the nearest float.
                floats = table.column(index).cast(pyarrow.string()).cast(pyarrow.float64())
                table = table.set_column(index, field.name, floats)
        frame: pandas.DataFrame = table.to_pandas()
        return frame

    def _collected(self) -> Result:
        with reporting(self._progress, "fetching") as report:
            return Result(self._rows.collect(report), False)

    def _preview(self) -> tuple[list[list[str]], list[str]]:
        """The header and the first rows, and the lines below them."""
        rows = self._rows.preview(SHOWN_ROWS)
        count = self._rows.count()
        if count == len(rows):
            size = f"{count} row{'s' * (count != 1)}"
        else:
            size = f"the first {len(rows)} rows" + ("" if count is None else f" of {count:,}")
        return [[shown(cell) for cell in row] for row in [self.columns, *rows]], [size, *self.notes]

    def __repr__(self) -> str:
        rows, notes = self._preview()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines + notes)

    def _repr_html_(self) -> str:
        (header, *rows), notes = self._preview()

        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in rows)
        table = f"<table><thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"
        # The classes keep a notebook from reading text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{"<br>".join(map(escape, notes))}</p></div>'
