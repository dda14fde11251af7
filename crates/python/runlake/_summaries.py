"""What an ingest and an export did."""

import warnings
from typing import Any, NamedTuple

from .errors import IngestWarning, UnavailableError


class IngestSummary(NamedTuple):
    """Counts of records, and in `calls` the rows that `usage` gained."""

    new: int
    known: int
    rejected: int
    erased: int
    calls: int
    unread: int
    credentials_replaced: int


class ExportedTable(NamedTuple):
    """The rows and files that a table's folder now holds, and how many of the files were written this time."""

    table: str
    rows: int
    files: int
    written: int


def of_ingests(parts: list[dict[str, Any]]) -> IngestSummary:
    """Adds up the library's summaries, and speaks up about whatever is missing from the totals."""
    summary = IngestSummary(*(sum(part[name] for part in parts) for name in IngestSummary._fields))
    failures, rejects, pending = (
        [each for part in parts for each in part[name]] for name in ("failures", "rejects", "pending")
    )
    if failures:
        raise UnavailableError(f"{len(failures)} of the files could not be read, and the rest is stored: {failures[0]}")
    notes = []
    if rejects:
        notes.append(f"{summary.rejected} of the records were rejected; see the table `rejects`: {rejects[0]}")
    if summary.unread:
        notes.append(f"{summary.unread} of the records hold token counts that no reader took")
    if pending:
        notes.append(f"{len(pending)} of the files end in an unfinished record, such as {pending[0]}")
    for part in parts:
        notes.extend(
            f"`{each['option']}` did not change {each['records']} of the records, which the store already had;"
            " the commands `runlake label` and `runlake prune` change stored records"
            for each in part["unapplied"]
        )
        for export in part["exports"]:
            if export["settings_left"]:
                notes.append(f"the settings of {export['location']} stay behind: {', '.join(export['settings_left'])}")
            if erased := export["erased_there"] + export["erased_keeping_usage"]:
                notes.append(
                    f"{erased} of the records here had been erased from the store of"
                    f" {export['location']}; `runlake erase --erased-in` erases them here too"
                )
    for note in notes:
        warnings.warn(note, IngestWarning, stacklevel=4)
    return summary
