"""What runlake raises. Ctrl-C raises `KeyboardInterrupt`, and leaves the store with all that was committed."""


class Error(Exception):
    """The base of all the others. Raised as it is, it is a bug in runlake."""


class InvalidError(Error, ValueError):
    """The request is wrong: fix the argument, query or setting."""


class NotFoundError(Error, FileNotFoundError):
    """The named store or path does not exist."""


class DamagedError(Error):
    """A file of the store is damaged, missing or from a newer version."""


class UnavailableError(Error, OSError):
    """The disk or network failed. The store is intact; try again."""


class IngestWarning(UserWarning):
    """Some records were rejected, or hold token counts that no reader took, so totals may be short."""
