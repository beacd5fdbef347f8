"""The ``forkless`` command."""

import signal
import sys

from forkless import _native


def main() -> None:
    """Runs the command line and exits with its code."""
    # Python's handler would run only after the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(sys.argv))


if __name__ == "__main__":
    main()
