"""A document store for the JSON that AI agents leave behind.

>>> import runlake
>>> runlake.read("sample_data").usage(by=["month", "model"]).to_pandas()
"""

from ._result import Result
from ._runlake import VERSION as __version__
from ._store import Store, open, read
from ._summaries import ExportedTable, IngestSummary
from .errors import DamagedError, Error, IngestWarning, InvalidError, NotFoundError, UnavailableError

__all__ = [
    "DamagedError",
    "Error",
    "ExportedTable",
    "IngestSummary",
    "IngestWarning",
    "InvalidError",
    "NotFoundError",
    "Result",
    "Store",
    "UnavailableError",
    "__version__",
    "open",
    "read",
]
