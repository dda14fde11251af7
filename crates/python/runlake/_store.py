"""A store, and the two ways to get one."""

import json
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _records, _runlake, _summaries
from ._progress import Progress, reporting
from ._result import Result
from ._summaries import ExportedTable, IngestSummary
from .errors import IngestWarning, InvalidError, NotFoundError, UnavailableError

Path: TypeAlias = str | os.PathLike[str]
Time: TypeAlias = str | date | None
Parameter: TypeAlias = str | int | float | Decimal | date | None

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
NO_OPTIONS: dict[str, object] = {"key": None, "labels": {}, "model": None, "time": None, "no_text": False}
# All the tables of so few bytes are built in a fraction of a second.
READ_AT_ONCE_BYTES = 32 << 20


def time_text(time: Time) -> str | None:
    return time.isoformat() if isinstance(time, date) else time


def names(given: str | Iterable[str]) -> list[str]:
    return [name.strip() for name in given.split(",") if name.strip()] if isinstance(given, str) else list(given)


def bound(value: Parameter) -> object:
    if isinstance(value, date):
        time = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        return ((time.replace(tzinfo=time.tzinfo or timezone.utc) - EPOCH) // timedelta(microseconds=1),)
    if value is None or isinstance(value, str) or hasattr(value, "__float__"):
        return value
    raise InvalidError(f"a parameter cannot be a {type(value).__name__}")


class _Unread(NamedTuple):
    """What a store that has only `usage` needs to build the other tables."""

    paths: list[str]
    memory_limit: int | None
    rejected: int
    file_sizes: list[tuple[str, int]]

    def check_files(self) -> None:
        """Raises an error if a second reading would lack records that the first one had. A log may have grown."""
        sizes = dict(_runlake.Store.file_sizes(self.paths) or [])
        for name, size in self.file_sizes:
            if sizes.get(name, -1) < size:
                raise NotFoundError(f"the files must be read again for this, but {name} is gone or has become shorter")


class Store:
    """A store of agent records, from `runlake.open` or `runlake.read`. Every call sees the latest commit.

    A time is a `date`, a `datetime`, or text such as `"2026-07"` or `"last-month"`. A range has `since` in it, and
    ends before `until`.
    """

    def __init__(self, store: _runlake.Store, progress: Progress) -> None:
        self._store = store
        self._progress = progress
        self._unread: _Unread | None = None
        self._reading = threading.Lock()

    def _whole(self) -> _runlake.Store:
        """The store with all its tables."""
        if self._unread is None:
            return self._store
        with self._reading:
            if self._unread is not None:
                whole = _runlake.Store(None, True, self._unread.memory_limit)
                with reporting(self._progress, "ingesting") as report:
                    summary = json.loads(whole.ingest_paths(self._unread.paths, NO_OPTIONS, report))
                if summary["failures"]:
                    raise UnavailableError(f"the files must be read again for this: {summary['failures'][0]}")
                self._unread.check_files()
                # The first reading did not look at damage in lines that have no bearing on calls.
                if summary["rejected"] > self._unread.rejected:
                    _summaries.of_ingests([summary])
                self._store = whole
                self._unread = None
        return self._store

    def _for_query(self, query: str, *, is_condition: bool = False) -> _runlake.Store:
        """The store with the tables that `query` reads."""
        if self._unread is not None and self._store.reads_only_usage(query, is_condition):
            return self._store
        return self._whole()

    @property
    def location(self) -> str:
        """Its folder or URL. A temporary store has neither, and gives `(temporary)`."""
        return self._store.location()

    def __repr__(self) -> str:
        return f"<runlake.Store {self.location!r}>"

    def ingest(
        self,
        *sources: object,
        key: str | None = None,
        labels: Mapping[str, str] | None = None,
        model: str | None = None,
        time: Time = None,
        no_text: bool = False,
    ) -> IngestSummary:
        """Stores files, folders, URLs and records, or iterables of those.

        A record is a dict, JSON as `bytes`, or an object with `to_json`, `to_dict` or `model_dump`. `key` replaces
        each record's own. `model` and `time` are for records that have none. `no_text` stores no prompts or replies.
        """
        texts = {name: str(value) for name, value in (labels or {}).items()}
        options = {"key": key, "labels": texts, "model": model, "time": time_text(time)}
        return self._ingest(sources, {**options, "no_text": no_text})

    def _ingest(self, sources: Iterable[object], options: dict[str, object]) -> IngestSummary:
        store = self._whole()
        paths: list[str] = []
        lines = _records.lines(sources, paths)
        parts = []
        with reporting(self._progress, "ingesting") as report:
            if (first := next(lines, None)) is not None:
                parts.append(store.ingest_chunks(_records.chunks(chain([first], lines)), options, report))
            if paths:
                parts.append(store.ingest_paths(paths, options, report))
        return _summaries.of_ingests([json.loads(part) for part in parts])

    def _read_usage(self, paths: list[str], memory_limit: int | None) -> bool:
        """Reads only the `usage` of large files, and leaves the rest until it is asked for. Returns whether it did."""
        # They stay the same files when the working folder changes.
        paths = [os.path.join(os.getcwd(), path) for path in paths]
        file_sizes = _runlake.Store.file_sizes(paths) or []
        if sum(size for _, size in file_sizes) < READ_AT_ONCE_BYTES:
            return False
        with reporting(self._progress, "reading") as report:
            self._store, summary = _runlake.Store.of_usage(paths, memory_limit, report)
        rejected = _summaries.of_ingests([json.loads(summary)]).rejected
        self._unread = _Unread(paths, memory_limit, rejected, file_sizes)
        return True

    def sql(self, query: str, params: Sequence[Parameter] = ()) -> Result:
        """Runs read-only SQL, in which `$1`, `$2` and so on stand for `params`. A time with no zone is in UTC."""
        if isinstance(params, (str, Mapping)):
            raise InvalidError("params must be a list or tuple, with the value of $1 first")
        store = self._for_query(query)
        with reporting(self._progress, "querying") as report:
            return Result(store.sql(query, [bound(value) for value in params], report), self._progress)

    def usage(
        self,
        by: str | Iterable[str] = "model",
        *,
        since: Time = None,
        until: Time = None,
        key: str | None = None,
        where: str | None = None,
        tz: str = "UTC",
        compare: bool = False,
        split: bool = False,
        as_model: str | None = None,
    ) -> Result:
        """The token and cost table, as the command `usage` gives it. The result's `notes` say what it leaves out.

        `by` is any mix of `hour`, `day`, `week`, `month`, `model`, `provider`, `key`, `run`, `root_run`, `format` and
        label names. `where` is an SQL condition on the table `usage`. `tz` is the zone of periods, and of times
        without one.
        """
        groups = names(by)
        options = {"by": groups, "range": (time_text(since), time_text(until)), "key": key, "time_zone": tz}
        if "root_run" in groups:
            self._whole()
        store = self._store if where is None else self._for_query(where, is_condition=True)
        with reporting(self._progress, "adding up") as report:
            costs = {"compare": compare, "split": split, "as_model": as_model}
            rows, notes = store.usage({**options, **costs}, where, report)
        return Result(rows, self._progress, notes)

    def conversations(
        self,
        api: Literal["openai", "anthropic"] = "openai",
        *,
        where: str | None = None,
        thinking: bool = False,
        harness: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """The runs as `dataset` gives them: each a dict of `run_id`, `messages`, and any `system` and `tools`.

        `where` is an SQL condition on the table `runs`. Runs that are pruned or have no reply are skipped.
        """
        with reporting(self._progress, "gathering") as report:
            conversations = self._whole().conversations(api, where, thinking, harness, report)
        return map(json.loads, chain.from_iterable(iter(conversations.take, [])))

    def annotate(
        self,
        name: str,
        values: Mapping[str, object] | Iterable[tuple[str, object]],
        *,
        choices: str | Iterable[str] = (),
    ) -> int:
        """Stores a value for each run's id as the annotation `name`, in one commit. Returns how many it stored.

        A value of `None` is skipped. With `choices`, every value must be one of those, and `prune` leaves it.
        """
        pairs = values.items() if isinstance(values, Mapping) else values
        answers = [(run_id, str(value)) for run_id, value in pairs if value is not None]
        summary = json.loads(self._whole().annotate(name, answers, names(choices)))
        if unknown := summary["unknown_runs"]:
            warnings.warn(f"{len(unknown)} ids match no run, such as {unknown[0]!r}", IngestWarning, stacklevel=2)
        return int(summary["added"])

    def export(
        self,
        out: Path,
        tables: str | Iterable[str] = (),
        *,
        queries: Mapping[str, str] | None = None,
        partition: Literal["month", "day", "none"] = "month",
        since: Time = None,
        until: Time = None,
        key: str | None = None,
        replace: bool = False,
        mode: int | None = None,
        delta: bool = False,
    ) -> list[ExportedTable]:
        """Makes the folder `out` hold the tables as Parquet, and rewrites only what changed. By default, all tables.

        With `delta`, each is a Delta Lake table.
        """
        options: dict[str, object] = {
            "tables": names(tables),
            "queries": dict(queries or {}),
            "partition": partition,
            "range": (time_text(since), time_text(until)),
            "key": key,
            "replace": replace,
            "mode": mode,
            "delta": delta,
        }
        store = self._whole()
        with reporting(self._progress, "exporting") as report:
            exported = store.export(os.path.expanduser(out), options, report)
        return [ExportedTable(**table) for table in json.loads(exported)]

    def export_as_arrow(self, key: str, since: Time = None, until: Time = None) -> Result:
        """The `doc_id`, `title`, `summary`, `record_type` and `created_at` of a key's documents, in time order."""
        store = self._whole()
        with reporting(self._progress, "querying") as report:
            rows = store.export_as_arrow(key, (time_text(since), time_text(until)), report)
        return Result(rows, self._progress)


def open(
    path: Path = ".runlake", *, create: bool = True, memory_limit: int | None = None, progress: Progress = None
) -> Store:
    """Opens the store in a folder or at a URL, and makes one if there is none and `create` is true.

    `memory_limit` is the bytes that queries use before they spill to disk. `progress` is whether long work shows a
    line on standard error, by default in a terminal or notebook, or a function of the bytes read and their total.
    """
    location = os.path.expanduser(path)
    # It stays the same store when the working folder changes.
    fixed = location if "://" in location else os.path.join(os.getcwd(), location)
    return Store(_runlake.Store(fixed, create, memory_limit), progress)


def read(*sources: object, memory_limit: int | None = None, progress: Progress = None) -> Store:
    """A temporary store of what `Store.ingest` takes. It is deleted when it and its results are no longer in use.

    Of local files with more than 32 MiB in all, it builds only `usage` at first. It reads them again when another
    table is needed, and all tables then show them as they are at that time. If one is gone or has become shorter,
    that raises `NotFoundError`.
    """
    store = Store(_runlake.Store(None, True, memory_limit), progress)
    paths = _records.only_paths(sources)
    if not paths or not store._read_usage(paths, memory_limit):
        store._ingest(sources, NO_OPTIONS)
    return store
