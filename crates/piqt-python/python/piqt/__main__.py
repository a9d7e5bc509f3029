"""The `piqt` command."""

import os
import signal
import sys

from piqt import _piqt


def main() -> None:
    # Python's own handler would hold a Ctrl-C back until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("PIQT_PYTHON", sys.executable)
    # Without a desktop, Mesa's layer for ordering GPUs prints errors about having no display.
    if "XDG_RUNTIME_DIR" not in os.environ:
        os.environ["NODEVICE_SELECT"] = "1"
    sys.exit(_piqt.main(["piqt", *sys.argv[1:]], [sys.executable, "-m", "piqt"]))


if __name__ == "__main__":
    main()
