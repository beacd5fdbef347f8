"""The ``forkless`` command."""

import signal
import sys

from forkless import _native
from forkless._base.isolation import helper_command


def main() -> None:
    """Runs the command line and exits with its code."""
    # Python's handler would run only after the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(sys.argv, helper_command()))


if __name__ == "__main__":
    main()
