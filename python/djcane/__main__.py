"""The `djcane` command."""

import signal
import sys

from djcane import _cluster, _native


def main() -> None:
    """Runs the command line."""
    # The command answers Ctrl-C itself; Python's handler would add a traceback afterwards.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(sys.argv, _cluster.connect))


if __name__ == "__main__":
    main()
