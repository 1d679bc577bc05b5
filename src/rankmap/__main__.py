"""``python -m rankmap`` is the command ``rankmap``."""

import sys

from rankmap._cli import main

if __name__ == "__main__":
    sys.exit(main())
