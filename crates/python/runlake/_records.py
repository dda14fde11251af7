"""Turning what is given to `ingest` into paths and lines of JSON."""

import base64
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any

CHUNK_BYTES = 1 << 20


def plain(value: Any) -> object:  # noqa: ANN401
    """What stands in JSON for a value that `json` does not know."""
    if hasattr(value, "to_json"):
        written = value.to_json()
        return json.loads(written) if isinstance(written, (str, bytes)) else written
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, Mapping):
        return dict(value)

    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, os.PathLike) or type(value).__name__ == "UUID":
        return str(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    raise TypeError(f"cannot ingest a {type(value).__name__}: it has no to_json, to_dict or model_dump")


def is_record(value: object) -> bool:
    methods = ("to_json", "to_dict", "model_dump", "__dataclass_fields__")
    return isinstance(value, Mapping) or any(hasattr(value, method) for method in methods)


def line(record: object) -> bytes:
    if type(record).__module__.partition(".")[0] == "korchestrator":
        korchestrator = sys.modules["korchestrator"]
        # Its other models have no envelope.
        if type(record).__name__ in ("AgentState", "ExecutionPlan", "ModelCard", "RunResult"):
            return str(korchestrator.to_json(record)).encode()
    return json.dumps(record, default=plain, separators=(",", ":")).encode()


def lines(sources: Iterable[object], paths: list[str]) -> Iterator[bytes]:
    """The records among `sources`. The paths among them are added to `paths`."""
    for source in sources:
        if isinstance(source, (str, os.PathLike)):
            paths.append(os.path.expanduser(os.fspath(source)))
        elif isinstance(source, (bytes, bytearray)):
            yield bytes(source)
        elif hasattr(source, "__arrow_c_stream__") or hasattr(source, "iloc"):
            raise TypeError("cannot ingest a table; pass its rows as dicts, or the path of a Parquet file")
        elif hasattr(source, "readline"):
            raise TypeError("cannot ingest an open file; pass its path")
        elif isinstance(source, Iterable) and not is_record(source):
            yield from lines(source, paths)
        elif is_record(source):
            yield line(source)
        else:
            raise TypeError(f"cannot ingest a {type(source).__name__}: it has no to_json, to_dict or model_dump")


def only_paths(sources: Iterable[object]) -> list[str] | None:
    """`sources` as paths, if that is all they are. No iterator among them is used up."""
    paths = []
    for source in sources:
        if isinstance(source, (str, os.PathLike)):
            paths.append(os.path.expanduser(os.fspath(source)))
        elif isinstance(source, (list, tuple)) and (listed := only_paths(source)) is not None:
            paths.extend(listed)
        else:
            return None
    return paths


def chunks(records: Iterable[bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    try:
        for record in records:
            chunk += record + b"\n"
            if len(chunk) >= CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    except (Exception, KeyboardInterrupt):
        # What an iterator gave before it failed may not be had again.
        yield bytes(chunk)
        raise
    yield bytes(chunk)
