"""``python -m sigmahat`` is the ``sigmahat`` command."""

import sys

from sigmahat.cli import main

if __name__ == "__main__":
    sys.exit(main())
