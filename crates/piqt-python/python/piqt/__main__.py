"""The `piqt` command."""

import os
import signal
import sys

from piqt import _piqt


def main() -> None:
    # Python's own handler would hold a Ctrl-C back until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("PIQT_PYTHON", sys.executable)
    sys.exit(_piqt.main(["piqt", *sys.argv[1:]], [sys.executable, "-m", "piqt"]))


if __name__ == "__main__":
    main()
