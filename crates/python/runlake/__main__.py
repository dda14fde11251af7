"""The command `runlake`."""

import signal
import sys

from ._runlake import command


def main() -> None:
    # The command listens for Ctrl-C itself.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(command(["runlake", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
