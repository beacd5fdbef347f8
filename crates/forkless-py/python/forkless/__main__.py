"""The ``forkless`` command."""

import signal
import sys

from forkless import _native
from forkless._base.isolation import helper_command
from forkless._command import arguments


def main() -> None:
    """Runs the command line and exits with its code."""
    if arguments.names_a_python_file(sys.argv[1:]):
        sys.exit(arguments.run(sys.argv[1:]))
    # Python's handler would run only after the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(sys.argv, helper_command()))


if __name__ == "__main__":
    main()
